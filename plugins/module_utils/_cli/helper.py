"""Run one of the programs of _inside in a sandbox, from a process that is not root's."""

from __future__ import annotations

import contextlib
import os
import pwd
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from .._base import commands, roots
from .._base.display import printable
from .._base.errors import KeylessError


@contextlib.contextmanager
def started(name: str, program: ModuleType, words: Sequence[str], **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Through `keyless run`, so whoever may use that may use this. The caller goes on as the one who typed it."""
    # A jail does not see the library.
    source = Path(program.__file__ or "").read_text(encoding="utf-8")
    run, command = [str(roots.COMMAND), "run", name, "--"], ["python3", "-IS", "-X", "utf8", "-c", source, *words]
    reader, writer = os.pipe()
    with open(reader, "rb") as errors:
        showing = threading.Thread(target=_show, args=(errors,), daemon=True)
        process = _spawn(run, command, stderr=writer, **streams)
        os.close(writer)
        give_up_root()
        showing.start()
        try:
            with process:
                yield process
        finally:
            showing.join(timeout=2)


def succeeds(name: str, command: Sequence[str]) -> bool:
    """Before `started`, which gives up root."""
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    return _spawn([str(roots.COMMAND), "run", name, "--"], command, **quiet).wait() == 0


def _spawn(run: Sequence[str], command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
    """`keyless run` calls sudo by itself, which is enough unless that is sudo-rs."""
    sudo = shutil.which("sudo") if os.geteuid() != 0 else None
    if sudo is None or "sudo-rs" not in _version(sudo):
        return subprocess.Popen([*run, *command], **options)
    # In the foreground it takes the keys that are meant for ssh. So it asks for its password on another errand.
    with contextlib.suppress(OSError), open("/dev/tty", "rb"):
        if subprocess.call([*run, "true"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL) != 0:
            raise KeylessError("Nothing was started in the sandbox.")
    # In the background it cannot ask again.
    return subprocess.Popen([sudo, "-n", "--", *run, *command], preexec_fn=os.setpgrp, **options)


def _version(program: str) -> str:
    answer = commands.run([program, "--version"], check=False)
    return answer.stdout + answer.stderr


def _show(errors: IO[bytes]) -> None:
    while line := errors.readline(4096):
        sys.stderr.write(printable(line.decode(errors="surrogateescape").rstrip("\r\n"), keep="\\") + "\n")


def give_up_root() -> None:
    """A rule that lets someone run `sudo keyless` must not let them read and write the host as root."""
    caller = os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER")
    if caller and os.geteuid() == 0:
        account = pwd.getpwnam(caller)
        os.initgroups(caller, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
