"""Serve one SSH connection on the standard streams, with OpenSSH's sshd. It runs on its own, as the agent."""

from __future__ import annotations

import base64
import os
import pwd
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence

_SETTINGS = """\
HostKey "{directory}/host-key"
AuthorizedKeysFile "{directory}/client-key"
AllowUsers {user}
AuthenticationMethods publickey
MaxAuthTries 100
StrictModes no
UseDNS no
LogLevel FATAL
PrintMotd no
PrintLastLog no
PermitUserRC no
AllowAgentForwarding no
X11Forwarding no
AllowTcpForwarding local
AllowStreamLocalForwarding local
MaxSessions 100
Subsystem sftp {sftp_server}
ForceCommand exec {command}
"""
_CARRIER = "KEYLESS_CARRIED_"
# sshd starts each session in the home, with next to no environment. This undoes both.
_LOGIN = f"""\
import base64, os, signal, sys
carried = (base64.b64decode(text) for name, text in os.environ.items() if name.startswith("{_CARRIER}"))
env = dict(pair.split(b"=", 1) for pair in carried)
env.update((name, os.environb[name]) for name in (b"TERM", b"SSH_TTY", b"SSH_CONNECTION") if name in os.environb)
command = os.environb.get(b"SSH_ORIGINAL_COMMAND")
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.chdir(env[b"PWD"])
os.execvpe("bash", ["bash", "--norc", "-c", command] if command else ["bash"], env)
"""


def serve(sshd: str, sftp_server: str, key: str, command: Sequence[str], more: Sequence[str]) -> int:
    """Only the holder of `key` is let in, and every session runs `command`."""
    for number in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    with tempfile.TemporaryDirectory(prefix="keyless-ssh-") as directory:
        keygen = ["/usr/bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{directory}/host-key"]
        subprocess.run(keygen, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
        _write(f"{directory}/client-key", f"ssh-ed25519 {key}\n")
        _write(f"{directory}/login.py", _LOGIN)
        user = "agent" if not command else pwd.getpwuid(os.getuid()).pw_name
        words = command or [sys.executable, "-IS", f"{directory}/login.py"]
        text = _SETTINGS.format(directory=directory, user=user, sftp_server=sftp_server, command=shlex.join(words))
        # FreeBSD's sshd uses PAM unless it is told not to, and one without PAM complains of the word.
        text += "\n".join([*more, "UsePAM no" if sys.platform.startswith("freebsd") else "", ""])
        # The settings hold the secrets, and a jail's /tmp is on disk and in its snapshots.
        os.mkfifo(settings := f"{directory}/settings")
        threading.Thread(target=_write, args=(settings, text), daemon=True).start()
        return subprocess.call([sshd, "-i", "-e", "-f", settings])


def _write(path: str, text: str) -> None:
    with open(path, "w", encoding="utf-8") as file:
        file.write(text)


def main(sshd: str, sftp_server: str, key: str) -> int:
    pairs = (base64.b64encode(b"=".join(pair)).decode() for pair in os.environb.items())
    carried = " ".join(f"{_CARRIER}{number}={pair}" for number, pair in enumerate(pairs))
    try:
        # With SHLVL, the shell that starts _LOGIN reads no .bashrc.
        return serve(sshd, sftp_server, key, [], [f"SetEnv SHLVL=1 {carried}"])
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
