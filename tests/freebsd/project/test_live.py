"""The guide to a real project on a real kernel, with Python in place of its Node and Redis. They run in this order."""

import json
import shlex

import pytest

from tests.freebsd.deployment import OUTSIDE, changes
from tests.support import day
from tests.support.terminal import STOPS_ITSELF, Terminal

NAME, SOURCE = "klt-live", "/klt/project"
THROUGH_THE_GATE = shlex.join(["python3", "-c", day.ASK_GATE, f"{OUTSIDE}:8080"])
OWN_SOCKET = "import socket; s = socket.socket(socket.AF_UNIX); s.{}('/tmp/db.socket')"
DATABASE = OWN_SOCKET.format("bind") + "; s.listen()\nwhile True: s.accept()[0].sendall(b'row')"
LIVE = {
    "name": NAME,
    "workspace": SOURCE,
    "egress": [f"{OUTSIDE}:8080"],
    "setup": [f"mkdir dist; {THROUGH_THE_GATE} > dist/gate", "echo once >> ~/setups"],
    "services": {
        "db": f"rm -f /tmp/db.socket; python3 -c {shlex.quote(DATABASE)}",
        "web": "python3 -u -m http.server --bind 127.0.0.1 5173",
    },
}
LOOPBACK = {**LIVE, "name": "klt-loop_back", "network": "loopback", "setup": []}


def sandboxes(operator):
    operator.sh(f"rm -rf {SOURCE}" + day.REPOSITORY.format(path=SOURCE))
    return [LIVE, LOOPBACK]


def page(operator, name=NAME):
    return operator.run(f"keyless run {name} -- fetch -qo - http://localhost:5173/").stdout


def test_setup_runs_once_through_the_gate_and_is_no_work(operator, site):
    assert site.output(NAME, "cat dist/gate ~/setups").split() == ["200", "once"]
    changed = operator.json("diff", NAME)["changes"]
    assert [each["path"] for each in changed if each["part"] != "system"] == []
    assert changes(site.apply("gate,sandboxes")) == 0


def test_services_run_have_logs_and_return(operator, site):
    operator.eventually(lambda: page(operator) == "hello\n")
    assert (
        site.output(NAME, shlex.join(["python3", "-c", OWN_SOCKET.format("connect") + "; print(s.recv(3))"]))
        == "b'row'"
    )
    site.output(NAME, "pkill -f 'http[.]server'")
    operator.eventually(lambda: operator.json("services", NAME)["web"]["restarts"] and page(operator) == "hello\n")
    assert '"GET / HTTP/1.1" 200' in operator.keyless("services", NAME, "web")


@pytest.mark.parametrize("name", [NAME, LOOPBACK["name"]])
def test_forward_shows_a_server_on_the_jails_own_loopback(operator, name):
    operator.sh(f"daemon -f -p /tmp/{name}.pid keyless forward {name} 8173:5173")
    try:
        operator.eventually(lambda: operator.run("fetch -qo - http://127.0.0.1:8173/").stdout == "hello\n")
    finally:
        operator.sh(f"pkill -F /tmp/{name}.pid")
    operator.eventually(lambda: operator.run("nc -z 127.0.0.1 8173").returncode)


def test_control_z_gives_the_shell_back_and_fg_returns(operator, host):
    operator.inside(NAME, f"echo {shlex.quote(STOPS_ITSELF)} > /tmp/agent.py")
    terminal = Terminal("ssh", "-tt", *host.ssh_options, "-p", host.port, "-l", host.user, host.host, "sh", "-i")
    terminal.type(f"/usr/local/bin/keyless run {NAME} -- python3 /tmp/agent.py\r")
    terminal.expect("ready")
    terminal.type("\x1a")
    terminal.expect("Suspended")
    terminal.type("fg; echo status $?x; exit\r")
    terminal.expect("resumed")
    terminal.type("q")
    terminal.expect("status 0x")


def test_commits_go_both_ways(operator):
    operator.inside(NAME, "echo agent > new; git add new; git commit -qm 'By the agent'")
    git = f"git -C {SOURCE} -c user.name=Operator -c user.email=operator@keyless.invalid"
    operator.sh(f"{git} fetch keyless::{NAME}; {git} merge -q FETCH_HEAD; {git} commit -qm Mine --allow-empty")
    operator.sh(f"{git} push keyless::{NAME} HEAD")
    assert operator.inside(NAME, "git log --format=%s --remotes=host").split("\n")[:2] == ["Mine", "By the agent"]


def test_a_refresh_runs_setup_again_and_the_services_return(operator, site):
    operator.keyless("reset", NAME, "--refresh", "--yes")
    assert site.output(NAME, "cat dist/gate ~/setups new").split() == ["200", "once", "agent"]
    operator.eventually(lambda: page(operator) == "hello\n")


def test_verify_stop_start_and_a_reboot(operator, site):
    assert {row["result"] for row in json.loads(operator.keyless("verify", NAME, "--json"))[NAME]} == {"pass"}
    operator.keyless("stop", NAME)
    operator.eventually(lambda: not operator.json("services", NAME)["web"]["running"])
    operator.keyless("start", NAME)
    operator.eventually(lambda: page(operator) == "hello\n")
    site.reboot()
    operator.eventually(lambda: page(operator) == "hello\n")
