"""`keyless cp` and `ssh NAME.keyless` as an ordinary user has them: through sudo, with the real ssh, rsync and sftp."""

import contextlib
import json
import os
import pty
import select
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.support.deployment import eventually, inside, keyless

pytestmark = pytest.mark.without_proxy

USER, PASSWORD, NAME, HOST = "keyless-visitor", "a password for tests", "builder", "builder.keyless"
HOME, RULE = Path("/home", USER), Path("/etc/sudoers.d", USER)
ENV = {"HOME": str(HOME), "PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "TERM": "vt220"}
AS_USER = {"user": USER, "group": USER, "extra_groups": [], "env": ENV, "cwd": HOME}
PRINT_ENVIRONMENT = "python3 -c 'import json, os; print(json.dumps(dict(os.environ)))'"
AS_A_MAC = """#!/usr/bin/python3 -IS
import sys
sys.path.insert(0, "/opt/keyless/lib/current")
from keyless._cli.main import main
from keyless._systems import openssh
openssh.CAN_BE_CONFINED = False
sys.exit(main(sys.argv[1:]))
"""


def attempt(script, stdin=""):
    words = ["bash", "-ec", script]
    return subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=120, check=False, **AS_USER)


def typed(script, stdin=""):
    result = attempt(script, stdin)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module", autouse=True)
def user():
    subprocess.run(["useradd", "--create-home", "--user-group", "--shell", "/bin/bash", USER], check=True)
    subprocess.run(["chpasswd"], input=f"{USER}:{PASSWORD}\n", text=True, check=True)
    typed("mkdir -m 700 .ssh; keyless ssh-config > .ssh/keyless.conf")
    # Joining is much quicker than starting.
    assert keyless("up", NAME).returncode == 0
    yield
    inside(NAME, "rm -rf visit ~/visit")
    keyless("down", NAME)
    RULE.unlink()
    subprocess.run(["userdel", "--force", "--remove", USER], check=True, capture_output=True)


@pytest.fixture(autouse=True)
def as_the_manual_says(user):
    RULE.write_text(f"{USER} ALL = (root) NOPASSWD: /usr/local/bin/keyless run {NAME} -- *\n")
    typed("echo Include keyless.conf > .ssh/config")


@contextlib.contextmanager
def server(directory):
    """An ordinary sshd on the loopback, which the user reaches as `box`."""
    port = free_port()
    typed("[ -f box ] || ssh-keygen -q -t ed25519 -N '' -f box; cp box.pub .ssh/authorized_keys")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", directory / "key"], check=True)
    (directory / "config").write_text(f"ListenAddress 127.0.0.1:{port}\nHostKey {directory}/key\nPidFile none\n")
    typed("cat > known", f"[127.0.0.1]:{port} {(directory / 'key.pub').read_text()}")
    with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", directory / "config"]) as sshd:
        try:
            eventually(lambda: subprocess.check_output(["ss", "-Hltn", f"sport = :{port}"]))
            yield f"HostName 127.0.0.1\nPort {port}\nIdentityFile ~/box\nUserKnownHostsFile ~/known\n"
        finally:
            sshd.terminate()


def test_a_tree_goes_in_as_the_agents_and_comes_out_as_the_users():
    typed(r"""
        mkdir -p 'tree/a b/empty' && cd tree && head -c 3000000 /dev/urandom > 'a b/é' && ln -s 'a b/é' link
        printf 'one\r\n' > "$(printf 'not\377utf8')" && echo 'echo ran' > run && chmod 4755 run && cd ..
        keyless cp tree builder:visit
        keyless cp builder:visit back
        diff -r --no-dereference tree back
    """)
    assert inside(NAME, "find visit ! -user agent -o -perm /6000; visit/run") == "ran\n"
    assert typed(f"find back ! -user {USER}; back/run") == "ran\n"
    assert typed("keyless cp tree/run 'builder:~/visit'; keyless cp builder:/home/agent/visit .; ./visit") == "ran\n"


def test_a_copy_into_tmp_needs_a_sandbox_that_is_up():
    assert typed("echo kept > note; keyless cp note builder:/tmp/") == ""
    assert inside(NAME, "cat /tmp/note; find /tmp -name '.keyless-cp-*'") == "kept\n"
    assert keyless("down", NAME).returncode == 0
    try:
        result = attempt("keyless cp note builder:/tmp/note")
    finally:
        assert keyless("up", NAME).returncode == 0
    assert result.returncode == 125 and "`keyless up builder`" in result.stderr


def test_what_the_agent_planted_stays_inside():
    inside(
        NAME,
        r"""mkdir -p visit/trap/.git && cd visit/trap && echo work > kept && chmod 4755 kept && mkfifo pipe
        ln -s /etc/passwd "$(printf 'odd\033[2J')" && ln -s ../../.ssh/config up""",
    )
    result = attempt("keyless cp builder:visit/trap .")
    assert result.returncode == 3
    assert [line.split(":")[1] for line in result.stderr.splitlines()] == [
        f" Left out trap/{name}" for name in (".git", r"odd\x1b[2J", "pipe", "up")
    ]
    assert typed("stat -c '%n %a' trap/*") == "trap/kept 755\n"
    missing = attempt(r"""keyless cp "builder:$(printf 'no\033[2J')" .""")
    assert missing.returncode == 125 and r"no\x1b[2J cannot be copied: No such file" in missing.stderr


@pytest.mark.parametrize("command", ["keyless", "sudo keyless"])
def test_the_host_is_read_and_written_with_the_users_rights(command):
    RULE.write_text(f"{USER} ALL = (root) NOPASSWD: /usr/local/bin/keyless\n")
    closed = HOME / f"closed by {command}"
    closed.mkdir()
    (closed / "private").touch(0o600)
    (closed / "public").touch(0o644)
    result = attempt(f"{command} cp '{closed}' builder:visit")
    assert result.returncode == 3 and "private: Permission denied" in result.stderr
    result = attempt(f"{command} cp builder:/etc/hosts '{closed}'")
    assert result.returncode == 3 and "hosts: Permission denied" in result.stderr
    assert typed(f"rm -f hosts; {command} cp builder:/etc/hosts .; stat -c %U hosts") == f"{USER}\n"


def test_ssh_has_the_environment_of_run():
    direct = json.loads(typed(f'keyless run {NAME} -- bash -c "$(cat)"', PRINT_ENVIRONMENT))
    over_ssh = json.loads(typed(f'ssh {HOST} "$(cat)"', PRINT_ENVIRONMENT))
    assert "\n" in direct["AWKWARD"] and direct["GIT_TOKEN"] and direct["PWD"] == "/workspace"
    assert over_ssh.pop("SSH_CONNECTION") and over_ssh == direct


def test_ssh_has_a_terminal_and_the_commands_status_and_leaves_no_secret_in_a_file():
    script = 'tty; echo $TERM; yes | head -1; grep -rlsD skip -e "$GIT_TOKEN" -e CARRIED_0 /tmp/keyless-ssh-*; exit 7'
    result = attempt(f'ssh -tt {HOST} "$(cat)"', script)
    terminal, *rest = result.stdout.split()
    assert (result.returncode, result.stderr, rest) == (7, "", ["vt220", "y"]) and terminal.startswith("/dev/pts/")


def test_rsync_scp_and_sftp():
    typed(f"""
        mkdir -p 'synced/a b' && head -c 3000000 /dev/urandom > 'synced/a b/é'
        rsync -a --mkpath synced {HOST}:visit/
        scp -r {HOST}:visit/synced by-scp
        diff -r synced by-scp
    """)
    assert "directory: /workspace" in typed(f"sftp -b - {HOST}", "pwd\nput .ssh/config visit/by-sftp\n")
    assert inside(NAME, "cat visit/by-sftp") == "Include keyless.conf\n"


def test_a_local_forward_reaches_the_sandboxs_server_from_another_machine(tmp_path):
    port = free_port()
    script = "cd $(mktemp -d); echo inside > page; python3 -um http.server -b 127.0.0.1 8123 2>/dev/null & cat; kill $!"
    with server(tmp_path) as box:
        typed(
            f"{{ keyless ssh-config {NAME} --via box; cat; }} > .ssh/config; rm -f .ssh/*_ed25519*", f"Host box\n{box}"
        )
        words = ["ssh", "-L", f"127.0.0.1:{port}:localhost:8123", HOST, script]
        with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **AS_USER) as ssh:
            assert ssh.stdout.readline().startswith(b"Serving")
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            assert direct.open(f"http://127.0.0.1:{port}/page", timeout=60).read() == b"inside\n"


def test_the_server_forwards_nothing_back():
    assert typed(f"ssh-agent ssh -A -o IdentityAgent=SSH_AUTH_SOCK {HOST} 'echo ${{SSH_AUTH_SOCK-none}}'") == "none\n"
    result = attempt(f"ssh -o ExitOnForwardFailure=yes -R 8124:127.0.0.1:{free_port()} {HOST} true")
    assert result.returncode == 255 and "remote port forwarding failed" in result.stderr


def test_a_server_that_would_take_the_agent_gets_none(tmp_path):
    """The user's `Host *` comes first, and an ordinary sshd stands for one that the agent has tampered with."""
    with server(tmp_path) as box:
        first = f"Host *\nForwardAgent yes\nProxyCommand none\nUser {USER}\n{box}Include keyless.conf\n"
        typed("cat > .ssh/config", first)
        listing = "ssh-agent sh -c 'ssh-add -q box; ssh {} ssh-add -l'"
        assert "ED25519" in typed(listing.format("box"))
        result = attempt(listing.format(HOST))
        assert result.returncode in (1, 2) and "ED25519" not in result.stdout


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("ForwardAgent yes", None),
        ("ForwardAgent yes\nIdentityAgent ~/agent", "ForwardAgent"),
        ("ForwardAgent ~/agent", "ForwardAgent"),
        ("ForwardX11 yes", "ForwardX11"),
        ("RemoteForward 8124 127.0.0.1:8124", "RemoteForward"),
    ],
)
def test_settings_that_cannot_be_undone_stop_the_connection(settings, named):
    typed("cat - .ssh/keyless.conf > .ssh/config", f"Host *\n{settings}\n")
    result = attempt(f"ssh {HOST} echo in")
    assert result.stdout == ("" if named else "in\n")
    assert not named or f"give {HOST} {named}, which" in result.stderr


def test_the_advice_in_that_refusal_works():
    typed(
        "cat - .ssh/keyless.conf > .ssh/config",
        "Host * !*.keyless\nForwardX11 yes\nRemoteForward 8124 127.0.0.1:8124\n",
    )
    assert typed(f"ssh {HOST} echo in") == "in\n"


def test_sudo_asks_at_the_terminal_and_then_leaves_the_keys_to_ssh():
    RULE.write_text(f"{USER} ALL = (root) /usr/local/bin/keyless\nDefaults:{USER} use_pty\n")
    result = attempt(f"setsid -w ssh {HOST} true")
    assert result.returncode == 255 and " is required" in result.stderr and "try again" not in result.stderr

    def expect(text):
        seen = b""
        while text not in seen:
            assert select.select([master], [], [], 30)[0], seen
            seen += os.read(master, 4096)

    master, slave = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), slave)
    with subprocess.Popen(["setsid", "-cw", "ssh", HOST], **streams, **AS_USER) as ssh:
        try:
            expect(b"assword")
            os.write(master, f"{PASSWORD}\n".encode())
            expect(b"[builder workspace]$")
            for number in range(20):
                os.write(master, f"echo $(({number} + 100))\r".encode())
                expect(f"{number + 100}\r\n".encode())
            os.write(master, b"exit 5\r")
            assert ssh.wait(60) == 5
        finally:
            os.close(master)
            os.close(slave)


def test_as_on_a_mac_sshd_stays_outside_and_every_session_goes_in():
    typed("cat > as-a-mac; chmod +x as-a-mac", AS_A_MAC)
    typed('./as-a-mac ssh-config | sed "s|/usr/local/bin/keyless|$PWD/as-a-mac|" > .ssh/config')
    assert typed(f"""ssh {HOST} 'echo "$KEYLESS_SANDBOX" $(id -un) $PWD'""") == f"{NAME} agent /workspace\n"
    assert "directory: /workspace" in typed(f"sftp -b - {HOST}", "pwd\n")


def test_a_connection_leaves_nothing_behind_and_needs_no_live_sandbox():
    typed(f"ssh {HOST} true")
    eventually(lambda: inside(NAME, "find /tmp -name 'keyless-ssh-*'") == "")
    assert keyless("down", NAME).returncode == 0
    assert typed(f"keyless cp .ssh/config 'builder:~/visit'; ssh {HOST} 'cat ~/visit'") == "Include keyless.conf\n"
