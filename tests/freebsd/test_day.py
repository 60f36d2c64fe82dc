"""The daily verbs on a real FreeBSD kernel, and `keyless verify` against each broken layer. They run in this order."""

import contextlib
import json

import pytest

from tests.freebsd.deployment import JAILS, OUTSIDE, changes
from tests.support import day

NAME, SOURCE = "klt-day", "/klt/day"
DAY = {
    "name": NAME,
    "workspace": SOURCE,
    "egress": [f"{OUTSIDE}:8080"],
    "mounts": [{"src": "/klt/site", "dest": "/mnt/site"}],
}
KILLED = """
import os, re, sys
def hook(event, arguments):
    if event == "subprocess.Popen" and re.match("zfs %s", " ".join(arguments[1])):
        os.kill(os.getpid(), 9)
sys.addaudithook(hook)
exec(open("/usr/local/bin/keyless").read())
"""


@pytest.fixture(scope="module")
def operator(site):
    operator = day.Host(lambda script: site.host.run("sh", f"PATH=$PATH:/usr/local/bin\n{script}"))
    operator.sh("command -v git || env ASSUME_ALWAYS_YES=yes pkg install -y git")
    operator.sh(f"rm -rf {SOURCE}" + day.REPOSITORY.format(path=SOURCE))
    site.sandboxes = [{**DAY}]
    site.play("site.yml", "--skip-tags", "verify")
    site.open_tunnel()
    yield operator
    site.sandboxes[0].update(state="absent", discard=True)
    site.apply("firewall,gate,sandboxes")
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)


def failures(operator):
    result = operator.run(f"keyless verify {NAME} --json")
    failed = {row["check"]: row["detail"] for row in json.loads(result.stdout)[NAME] if row["result"] == "fail"}
    assert result.returncode == (1 if failed else 0), result.stdout
    return failed


@contextlib.contextmanager
def unwatched(operator, mend):
    operator.sh("pkill -STOP -F /var/run/keyless-watchdog.pid")
    try:
        yield
    finally:
        operator.sh(f"{mend}\npkill -CONT -F /var/run/keyless-watchdog.pid")


def test_the_whole_day(operator):
    assert failures(operator) == {}
    assert {row["check"]: row["result"] for row in operator.json("verify", NAME)[NAME]}["Unix sockets"] == "pass"
    assert operator.json("status", NAME)[NAME]["refusals"] == 0
    day.walk(operator, NAME, SOURCE, f"{OUTSIDE}:8080")


def test_the_firewalls_refusals_are_in_the_log(operator):
    operator.sh(f"daemon -f -o /tmp/klt-follow timeout 100 keyless log {NAME} --follow --denied")
    operator.eventually(lambda: "unlisted.test" in operator.sh("cat /tmp/klt-follow"))
    operator.inside(NAME, f"! nc -zw 5 {OUTSIDE} 25")
    expected = f"firewall  DENIED   TCP {OUTSIDE}:25"
    operator.eventually(lambda: expected in operator.sh("cat /tmp/klt-follow"))
    assert expected in operator.keyless("log", NAME, "--denied")
    operator.sh("pkill -f 'keyless log'; rm /tmp/klt-follow")


@pytest.mark.parametrize(("option", "before"), [("baseline", "rollback.*/workspace"), ("--refresh", "rename")])
def test_the_next_command_finishes_a_killed_reset(operator, option, before):
    operator.inside(NAME, "touch work ~/work")
    operator.sh(f"echo {option} > {SOURCE}/later.txt; cat > /tmp/klt-killed.py <<'END'\n{KILLED % before}\nEND")
    python = "$(head -n 1 /usr/local/bin/keyless | cut -c 3-)"
    assert operator.sh(f"{python} /tmp/klt-killed.py reset {NAME} {option} --yes >&2 || echo $?") == "137\n"
    assert "is not finished" in operator.keyless("status", NAME)
    output = operator.inside(NAME, "test ! -e work; test ! -e ~/work; cat index.html later.txt")
    assert "is now finished" in output
    assert (option + "\n" in output) == (option == "--refresh")


def test_a_flood_of_packets_is_counted_and_outlasts_the_systems_own_log(operator):
    def refusals():
        return operator.json("status", NAME)[NAME]["refusals"]

    before = refusals()
    operator.inside(NAME, f"! nc -z {OUTSIDE} 10000-10199")
    operator.eventually(lambda: refusals() >= before + 200)
    operator.sh("newsyslog -F /var/log/pflog; service keyless_firewall_log restart")
    assert f"firewall  DENIED   TCP {OUTSIDE}:25" in operator.keyless("log", NAME, "--denied")


def test_a_jail_gets_its_share_of_the_gate_and_no_more(operator):
    hold = """
        gate=${https_proxy##*/}
        for each in $(jot 256); do nc -d -w 600 ${gate%:*} ${gate#*:} >/dev/null 2>&1 & done
        for each in $(jot 60); do
            printf 'CONNECT share.test:443 HTTP/1.1\\r\\n\\r\\n' | nc -w 2 ${gate%:*} ${gate#*:} | grep ' 429 ' && break
        done
    """
    assert "HTTP/1.1 429" in operator.inside(NAME, hold)
    assert "too_many_connections 429" in operator.keyless("log", NAME, "--denied")


def test_the_system_is_compared_and_reset_but_no_snapshot_of_another_is_lost(operator):
    operator.sh(f"jexec {NAME} touch /etc/planted; zfs snapshot $(zfs list -Ho name {JAILS}/{NAME}/root)@backup")
    assert "system:\n  A /etc/planted" in operator.keyless("diff", NAME)
    assert "@backup, which keyless did not make" in operator.keyless("reset", NAME, "--yes", status=125)
    operator.sh(f"zfs destroy $(zfs list -Ho name {JAILS}/{NAME}/root)@backup")
    operator.keyless("reset", NAME, "--yes")
    assert "No changes" in operator.keyless("diff", NAME)


@pytest.mark.parametrize(
    ("damage", "mend", "layer", "named"),
    [
        ("pfctl -d", "pfctl -e", "the firewall", "pf"),
        (f"pfctl -a keyless/{NAME} -F rules", "service keyless_pf start", "the firewall", f"keyless/{NAME}"),
        (f"rctl -r jail:{NAME}:maxproc", f"rctl -a jail:{NAME}:maxproc:deny=512/jail", "limits", "maxproc"),
        (
            f"zfs set quota=none $(zfs list -Ho name {JAILS}/{NAME})",
            f"zfs set quota=20G $(zfs list -Ho name {JAILS}/{NAME})",
            "limits",
            "disk",
        ),
        (
            f"umount {JAILS}/{NAME}/root/mnt/site; mount -t nullfs /klt/site {JAILS}/{NAME}/root/mnt/site",
            f"umount {JAILS}/{NAME}/root/mnt/site; mount -rt nullfs /klt/site {JAILS}/{NAME}/root/mnt/site",
            "read-only mounts",
            "/mnt/site",
        ),
        (
            f"install -m 644 /var/lib/keyless/gate/keys/{NAME}.json {JAILS}/{NAME}/workspace/planted",
            f"rm {JAILS}/{NAME}/workspace/planted",
            "keys in files",
            "/workspace/planted",
        ),
    ],
    ids=["pf off", "anchor flushed", "limit removed", "quota removed", "mount made writable", "key planted"],
)
def test_verify_names_a_broken_layer(operator, site, damage, mend, layer, named):
    with unwatched(operator, mend):
        operator.sh(damage)
        assert named in failures(operator)[layer]


def test_verify_says_why_the_watchdog_stopped_a_jail(operator, site):
    link = site.links()[NAME]["interface"]
    operator.sh(f"ifconfig {link}")
    operator.sh(f"rctl -r jail:{NAME}:maxproc")
    operator.eventually(lambda: operator.run(f"ifconfig {link}").returncode != 0)
    assert "maxproc" in failures(operator)["the watchdog"]
    operator.keyless("start", NAME)
    assert failures(operator) == {}


def test_attach(operator):
    operator.keyless("attach", "--detach", NAME, "--", "sh", "-c", "echo $KEYLESS_SANDBOX ${TMUX:-no-tmux}; sleep 600")
    screen = f"tmux -S /var/run/keyless/attach/{NAME}.socket capture-pane -p"
    operator.eventually(lambda: f"{NAME} no-tmux" in operator.sh(screen))


def test_stop_outlasts_site_yml_and_a_reboot(operator, site):
    operator.inside(NAME, "echo kept > evidence")
    assert operator.sh(f"pgrep -j {NAME} sleep")
    operator.keyless("stop", NAME)
    assert operator.run(f"jls -j {NAME} jid").returncode != 0
    assert changes(site.apply("firewall,gate,sandboxes")) == 0
    site.reboot()
    operator.run(f"bastille start {NAME}")
    assert operator.json("status", NAME)[NAME]["state"] == "stopped"
    assert operator.run(f"jls -j {NAME} jid").returncode != 0
    assert "  A evidence" in operator.keyless("diff", NAME)
    operator.keyless("start", NAME)
    assert operator.inside(NAME, "cat evidence") == "kept\n"
    assert operator.keyless("run", NAME, "--", "python3", "-c", day.ASK_GATE, f"{OUTSIDE}:8080").startswith("200")
