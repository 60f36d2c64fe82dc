"""A sandbox that stays alive: joining it, its services, setup and ports, and what ends it."""

import json
import os
import socket
import subprocess
import urllib.request
from pathlib import Path

import pytest

from tests.support.deployment import attempt, changes, eventually, inside, keyless, running, site, steps
from tests.support.terminal import STOPS_ITSELF, Terminal
from tests.support.world import LIVE, SITE, as_operator

PORT = 15173
SERVER = "python3 -u -m http.server --bind 127.0.0.1"
DEV = {
    "name": "dev",
    "agent": "shell",
    "workspace": str(SITE),
    "egress": "web.test",
    "setup": ["curl -fsS http://web.test/ > fetched", "echo once >> ~/setups"],
    "services": {
        "web": f"{SERVER} {PORT}",
        "db": r"trap 'echo saved >/tmp/db; echo bye; exit' TERM; printf '\e[1mready\e[0m \e]0;title\a\n'; sleep 9999",
    },
    "ports": PORT,
    "limits": {"memory": "1G", "open_files": 500},
}
CONFINEMENT = "id; grep -E '^(Cap|NoNewPrivs|Seccomp)' /proc/self/status; cat /proc/self/limits; env | sort; ls / /etc"
NAMESPACES = "readlink /proc/self/ns/*; cat /proc/self/cgroup"


def page(port=PORT):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}") as reply:
            return reply.read().decode()
    except OSError:
        return None


def succeeds(*words):
    result = keyless(*words)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def services():
    return json.loads(succeeds("services", "dev", "--json"))


def has_processes(name):
    return subprocess.run(["pgrep", "-u", f"sandbox-{name}"], capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def dev():
    site(DEV)
    yield
    site({"name": "dev", "state": "absent", "discard": True})
    assert not list(Path("/etc/keyless/services").glob("keyless-up-*"))


@pytest.fixture
def up():
    names = []
    yield lambda name: (names.append(name), succeeds("up", name))
    for name in names:
        succeeds("down", name)


@pytest.mark.without_proxy
def test_commands_share_a_sandbox_only_while_it_is_up():
    alone = inside("codex", f"touch /tmp/mark; {CONFINEMENT}")
    assert attempt("codex", "test -e /tmp/mark").returncode == 1
    succeeds("up", "codex")
    assert inside("codex", f"touch /tmp/mark; {CONFINEMENT}") == alone
    assert inside("codex", f"test -e /tmp/mark; {NAMESPACES}") == inside("codex", NAMESPACES)
    assert json.loads(keyless("status", "codex", "--json").stdout)["codex"]["up"]
    with running("codex", *SERVER.split(), "8000", stderr=subprocess.DEVNULL) as server:
        assert "Serving" in server.stdout.readline()
        assert "Directory listing" in inside("codex", "curl -fsS http://localhost:8000/")
        inside("codex", "pkill -f 'pytho[n]'")
        assert server.wait(60) == 143
    with running("codex", "sh", "-c", "test -e /tmp/mark && echo alive; sleep 600") as session:
        assert session.stdout.readline() == "alive\n"
        succeeds("down", "codex")
        assert session.wait(60) == 137
    assert not has_processes("codex")
    assert attempt("codex", "test -e /tmp/mark").returncode == 1


@pytest.mark.without_proxy
def test_a_joined_command_behaves_as_one_on_its_own(up):
    up("codex")
    result = keyless("run", "codex", "--", "sh", "-c", "cat; echo problem > /dev/stderr; exit 42", stdin=b"input")
    assert (result.returncode, result.stdout, result.stderr) == (42, "input", "problem\n")
    assert keyless("run", "codex", "--", "no-such-program").returncode == 127
    for ending in ("terminate", "kill"):
        with running("codex", "sh", "-c", "setsid sleep 611 & echo ready; wait") as session:
            assert session.stdout.readline() == "ready\n"
            getattr(session, ending)()
            assert session.wait(60) == {"terminate": 143, "kill": -9}[ending]
        eventually(lambda: attempt("codex", "pgrep -f 'slee[p] 611'").returncode == 1)


@pytest.mark.without_proxy
@pytest.mark.parametrize("is_up", [False, True])
def test_control_z_gives_the_shell_back_and_fg_returns(is_up, up):
    if is_up:
        up("codex")
    terminal = Terminal("env", f"AGENT={STOPS_ITSELF}", "PS1=host> ", "bash", "--norc")
    terminal.type('keyless run codex -- python3 -c "$AGENT"\r')
    terminal.expect("ready")
    terminal.type("\x1a")
    terminal.expect("Stopped")
    terminal.type("fg; echo status $?x; exit\r")
    terminal.expect("resumed")
    terminal.type("q")
    terminal.expect("status 0x")
    without_a_shell = Terminal("keyless", "run", "codex", "--", "python3", "-c", STOPS_ITSELF)
    without_a_shell.expect("ready")
    without_a_shell.type("\x1a")
    without_a_shell.expect("resumed")
    without_a_shell.type("q")
    assert without_a_shell.process.wait(60) == 0


@pytest.mark.without_proxy
def test_the_screen_of_a_killed_agent_does_not_pass_for_a_live_one():
    terminal = Terminal("keyless", "run", "codex", "--", "sh", "-c", r"printf '\033[?1049h\033[?25lready'; sleep 600")
    terminal.expect("ready")
    succeeds("down", "codex")
    terminal.expect("\x1b[?1049l\x1b[?25h")
    terminal.expect("The command was killed")
    assert terminal.process.wait(60) == 137


@pytest.mark.without_proxy
def test_the_windows_of_attach_share_a_sandbox():
    succeeds("attach", "-d", "codex", "--", "sh", "-c", "touch /tmp/first; sleep 600")
    succeeds("attach", "-d", "codex", "--", "sh", "-c", "until [ -e /tmp/first ]; do sleep .1; done; touch /tmp/second")
    eventually(lambda: attempt("codex", "test -e /tmp/second").returncode == 0)
    with running("codex", "sh", "-c", "echo joined; read line; sleep 2; test -e /tmp/first") as outsider:
        assert outsider.stdout.readline() == "joined\n"
        subprocess.run(["tmux", "-S", "/run/keyless/attach/codex.socket", "kill-server"], check=True)
        outsider.communicate("\n", 60)
        assert outsider.returncode == 0
    eventually(lambda: not has_processes("codex"))


@pytest.mark.without_proxy
def test_forward_needs_no_declaration():
    pipes = {"stdout": subprocess.PIPE, "text": True}
    with running("codex", *SERVER.split(), "8000", stderr=subprocess.DEVNULL) as server:
        server.stdout.readline()
        with subprocess.Popen(["keyless", "forward", "codex", "0:8000"], **pipes) as forward:
            port = forward.stdout.readline().partition("127.0.0.1:")[2].partition(",")[0]
            assert "Directory listing" in page(port)
            assert "Address already in use" in keyless("forward", "codex", f"{port}:8000").stderr
            forward.terminate()
    assert page(port) is None
    assert "leads to its gate" in keyless("forward", "codex", "1080").stderr
    assert keyless("forward", "codex", "http").returncode == 2


@pytest.mark.without_proxy
def test_files_that_the_host_obeys_stay_read_only_when_git_replaces_them(up):
    up("writer")
    as_operator("git", "config", "test.replaced", "yes", cwd=LIVE)
    assert "Read-only file system" in attempt("writer", "echo >> .git/config").stderr
    redirect = "echo .. > .git/commondir; while [ -e .git/commondir ]; do sleep 0.1; done"
    assert "git was redirected" in attempt("writer", redirect).stderr
    next(LIVE.glob(".git/commondir.disabled-*")).unlink()
    assert inside("writer", "git config test.replaced; touch new && rm new") == "yes\n"


def test_setup_runs_once_through_the_gate_and_is_no_work(dev):
    assert inside("dev", "test -s fetched; cat ~/setups") == "once\n"
    assert keyless("diff", "dev", "--exit-code").returncode == 0
    assert changes(site(DEV)) == 0


def test_a_service_answers_at_the_hosts_loopback_and_returns_when_it_dies(dev):
    assert eventually(page) == "hello\n" == inside("dev", f"curl -fsS http://localhost:{PORT}/")
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("10.0.2.100", PORT))
    inside("dev", "pkill -f 'http[.]server'")
    eventually(lambda: services()["web"]["restarts"] == 1 and page())
    assert '"GET / HTTP/1.1" 200' in succeeds("services", "dev", "web")


def test_a_service_may_end_in_its_own_way_and_its_log_is_only_text(dev):
    succeeds("services", "dev", "db", "--restart")
    assert inside("dev", "cat /tmp/db") == "saved\n"
    log = succeeds("services", "dev", "db")
    assert (log.count("\nready \\x1b]0;title\\x07\n"), "\nbye\n" in log) == (2, True)


def test_verify_probes_the_live_sandbox(dev):
    rows = {row["check"]: row for row in json.loads(succeeds("verify", "dev", "--json"))["dev"]}
    assert rows["Unix sockets"]["result"] == rows["limits"]["result"] == "pass"


def test_stop_ends_it_and_start_brings_it_back(dev):
    succeeds("stop", "dev")
    assert (page(), has_processes("dev"), attempt("dev", "true").returncode) == (None, False, 125)
    succeeds("start", "dev")
    assert eventually(page) == "hello\n"


def test_reset_keeps_what_setup_made_and_a_refresh_makes_it_again(dev):
    for refresh in ([], ["--refresh"]):
        inside("dev", "echo changed > index.html; rm fetched ~/setups; touch /tmp/mark")
        succeeds("reset", "dev", "--yes", *refresh)
        assert inside("dev", "test -s fetched -a ! -e /tmp/mark; cat ~/setups") == "once\n"
        assert eventually(page) == "hello\n"


def test_a_declared_one_returns_with_the_hosts_services(dev):
    succeeds("down", "dev")
    assert (page(), has_processes("dev")) == (None, False)
    # What a reboot does to it: /run is emptied, and the service starts anew.
    subprocess.run(["pkill", "-KILL", "-f", "keyless --hold dev"], check=True)
    os.unlink("/run/keyless/live/dev/down")
    assert eventually(page) == "hello\n"


def test_a_changed_service_leaves_a_command_running_and_a_new_setup_spares_work(dev):
    changed = {**DEV, "services": {**DEV["services"], "typo": "no-such-program"}, "setup": "rm work"}
    with running("dev", "sh", "-c", "echo mine | tee work; read line; cat work") as session:
        assert session.stdout.readline() == "mine\n"
        output = " ".join(site(changed).split())
        assert session.communicate("\n")[0] == "mine\n"
    assert "The service typo of dev ended with status 127" in output
    assert "its setup was not run, because there are changes in its workspace" in output
    assert services()["web"]["restarts"] == 0


def test_a_withdrawn_port_closes_and_failures_name_their_cause(dev):
    assert "cannot remove 'work'" in keyless("reset", "dev", "--yes").stderr
    inside("dev", "touch tried-by-hand")
    assert "setup of dev has not succeeded" in " ".join(site({**DEV, "setup": "rm work"}, succeeds=False).split())
    assert "has not succeeded" in keyless("status", "dev").stdout
    assert keyless("up", "dev").returncode == 125
    inside("dev", "rm tried-by-hand")
    broken = {**DEV, "ports": PORT + 1, "setup": "touch half; echo the cause; curl -fsS https://other.test/"}
    mute = {"name": "mute", "agent": "codex", "env": {"NODE_OPTIONS": "--no-such-option"}}
    with socket.create_server(("127.0.0.1", PORT + 1)):
        output = site(broken, mute, options=["-v"], succeeds=False)
    assert page() is None
    for expected in ("the cause", "the gate refused other.test:443", "Address already in use", "$ codex --version"):
        assert expected in " ".join(output.split())
    assert (attempt("dev", "test -e half").returncode, services()["web"]["state"]) == (1, "waits for setup")
    gone = {"name": "mute", "state": "absent"}
    assert "dev: run its setup" in steps(site({**DEV, "ports": PORT + 1}, gone, options=["-v"]))
    assert services()["web"]["running"]
