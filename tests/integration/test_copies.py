"""Copies of one template, from their making to their deletion. Each test leaves the copies for the next."""

import json
import pwd
import subprocess
from pathlib import Path

import pytest

from tests.support import copying
from tests.support.deployment import (
    GATE_KEYS,
    GATE_LOGS,
    PRICE_OF_A_CALL,
    WORK,
    attempt,
    changes,
    chat,
    chat_request,
    eventually,
    fetch,
    forget_spend,
    gate_ports,
    inside,
    keyless,
    running,
    site,
    steps,
)
from tests.support.terminal import Terminal
from tests.support.world import SITE

TEMPLATE = {
    "name": "mould",
    "agent": "shell",
    "workspace": str(SITE),
    "copies": 4,
    "egress": ["web.test", "other.test"],
    "env": {"GIVEN": "plain"},
    "secrets": {"GIT_TOKEN": "a-token-for-copies"},
    "mounts": [{"src": "/tmp/internet/ca.crt", "dest": "/mnt/ca.crt"}],
    "setup": ["echo made > by-setup", "ln by-setup its-twin", "echo cached > ~/from-setup"],
}
NARROWED = {**TEMPLATE, "copies": 2, "egress": ["web.test"], "env": {}, "secrets": {}, "mounts": [], "models": []}
GRANTS = 'echo "${GIVEN-no} ${GIT_TOKEN-no} $(ls /mnt/ca.crt 2>/dev/null)"'


def status(*words):
    return json.loads(keyless("status", *words, "--json").stdout)


@pytest.fixture(scope="module")
def made():
    forget_spend("mould")
    site(TEMPLATE)
    inside("mould", "echo later > not-in-the-baseline")
    yield copying.make("mould", 3)
    for name in copying.copies_of("mould"):
        keyless("rm", name, "--yes")
    site({**TEMPLATE, "state": "absent", "discard": True})


def test_a_copy_begins_with_the_baseline_and_has_the_policy(made):
    first = made[0]
    script = f"cat by-setup ~/from-setup; [ by-setup -ef its-twin ]; [ ! -e not-in-the-baseline ]; {GRANTS}"
    assert inside(first, script) == "made\ncached\nplain a-token-for-copies /mnt/ca.crt\n"
    assert keyless("diff", first, "--exit-code").returncode == 0
    assert [fetch(first, f"https://{host}/")[0] for host in ("other.test", "npm.test")] == [200, 403]
    assert ["npm.test" in keyless("log", name, "--denied").stdout for name in (first, made[1])] == [True, False]
    assert "what the sandbox mould declares" in keyless("why", first, "npm.test").stdout
    assert not (GATE_KEYS / f"{first}.json").exists()
    assert keyless("--complete", "rm", "mould-").stdout.split() == sorted(made)
    assert f"{first}.keyless" in keyless("ssh-config").stdout


def test_a_copy_sees_nothing_of_its_sibling(made):
    first, second, _ = made
    assert len({(WORK / name / "workspace").stat().st_uid for name in ("mould", *made)}) == 4
    busy = "echo overwritten > by-setup; touch ~/mark /tmp/mark; echo ready; exec sleep 7654"
    look = f"""cat by-setup; ls ~/mark /tmp/mark {WORK}/{first} 2>/dev/null; grep -l '765[4]' /proc/*/cmdline
        curl -s --noproxy '*' -o /dev/null 127.0.0.1:{gate_ports(first)[0]} && echo reached
        curl -s --noproxy '' -o /dev/null -w '%{{http_code}}' 127.0.0.1:{gate_ports(first)[1]}/v1/models"""
    with running(first, "sh", "-c", busy) as process:
        assert process.stdout.readline() == "ready\n"
        assert subprocess.run(["pgrep", "-f", "^sleep 7654"], capture_output=True).returncode == 0
        assert keyless("run", second, "--", "sh", "-c", look).stdout == "made\n403"
    for name in ("mould", first):
        assert (WORK / name / "snapshots/baseline/workspace/by-setup").read_text() == "made\n"
    report = keyless("verify", second, "--json")
    results = {row["check"]: row["result"] for row in json.loads(report.stdout)[second]}
    assert (report.returncode, results["its key at the proxy"], results["the guard"]) == (0, "pass", "pass")


def test_its_work_can_be_taken_out_and_undone(made):
    first = made[0]
    inside(first, "echo new > work.txt")
    assert "+new" in keyless("export", first).stdout
    assert "refs/heads/" in subprocess.check_output(["git", "ls-remote", f"keyless::{first}"], cwd="/", text=True)
    assert keyless("reset", first, "--refresh", "--yes").returncode == 0
    assert inside(first, "cat by-setup; [ ! -e work.txt ]") == "made\n"


def test_a_stream_outlasts_the_making_and_deleting_of_a_sibling_and_is_paid_once(made, tmp_path):
    first, release = made[0], tmp_path / "release"
    with running(first, "curl", "-sN", *chat_request(f"[hold {release}]", stream=True)) as curl:
        assert any("before" in line for line in curl.stdout)
        [fourth] = copying.make("mould")
        assert "has all the copies that it may have" in copying.refusal_to_make("mould")
        assert keyless("rm", fourth, "--yes").returncode == 0
        release.touch()
        assert "after" in curl.stdout.read()
    assert eventually(lambda: status("mould")["mould"]["spend"]["used"]) == pytest.approx(PRICE_OF_A_CALL)
    rows = status()
    assert (rows[first]["template"], rows[first]["directory"], rows["mould"]["template"]) == ("mould", None, None)
    assert (rows[first]["spend"]["used"], rows[first]["shared_spend"]) == (None, rows["mould"]["spend"])


def test_a_stop_of_the_template_stops_its_copies(made):
    first, second, _ = made
    assert keyless("stop", second).returncode == 0
    with running(first, "sh", "-c", "echo ready; exec sleep 600") as process:
        assert process.stdout.readline() == "ready\n"
        assert first in keyless("stop", "mould").stdout
        assert process.wait(30) != 0
    assert "`keyless start mould`" in attempt(first, "true").stderr
    assert "`keyless start mould`" in keyless("start", first).stderr
    assert "keyless stop" in copying.refusal_to_make("mould")
    through_its_port = ["curl", "-s", "-o", "/dev/null", "-w", "%{http_code}", "--noproxy", "", "-x"]
    through_its_port += [f"127.0.0.1:{gate_ports(first)[0]}", "http://web.test/"]
    assert subprocess.check_output(through_its_port) == b"403"
    assert keyless("start", "mould").returncode == 0
    assert subprocess.check_output(through_its_port) == b"200"
    assert [status()[name]["state"] for name in (first, second)] == ["idle", "stopped"]
    assert keyless("start", second).returncode == 0


def test_rm_says_what_is_lost_and_asks(made):
    [name] = copying.make("mould")
    inside(name, "touch precious")
    assert keyless("up", name).returncode == 0
    unasked = keyless("rm", name, stdin=b"yes\n")
    assert (unasked.returncode, "A precious" in unasked.stdout, status(name)[name]["up"]) == (1, True, True)
    terminal = Terminal("keyless", "rm", name)
    terminal.expect("Delete? [y/N]")
    inside(name, "touch newer")
    terminal.type("y\n")
    terminal.expect("There is more to lose")
    terminal.expect("A newer")
    terminal.expect("Delete? [y/N]")
    assert (WORK / name / "workspace/precious").exists()
    terminal.type("y\n")
    assert terminal.process.wait(120) == 0
    left = [path for root in ("/etc", "/var/lib", "/run") for path in Path(root, "keyless").rglob(f"*{name}*")]
    assert (left, gate_ports(name), (GATE_LOGS / f"sandboxes/{name}.log").exists()) == ([], [], True)
    assert f"sandbox-{name}" not in {each.pw_name for each in pwd.getpwall()}
    assert "There is no copy or task" in keyless("rm", name, "--yes").stderr
    assert "state: absent" in keyless("rm", "mould", "--yes").stderr
    assert (WORK / "mould/workspace/not-in-the-baseline").exists()


def test_what_the_template_loses_its_copies_lose_and_their_work_stays(made):
    first, _, third = made
    for name in (first, third):
        inside(name, "echo mine > work.txt")
    with running(first, "sh", "-c", "echo ready; exec sleep 600") as process:
        assert process.stdout.readline() == "ready\n"
        predicted = site(NARROWED, options=["--check", "-v"])
        assert process.poll() is None
        done = site(NARROWED, options=["-v"])
        assert process.wait(30) != 0
    assert steps(predicted) == steps(done)
    assert inside(first, f"cat work.txt; {GRANTS}") == "mine\nno no \n"
    assert [fetch(first, f"https://{host}/")[0] for host in ("web.test", "other.test")] == [200, 403]
    assert chat(first)[0] == 403
    assert "`copies` of mould" in attempt(third, "true").stderr
    assert ("+mine" in keyless("export", third).stdout, gate_ports(third)) == (True, [])
    assert changes(site(NARROWED)) == 0


def test_a_damaged_entry_closes_its_own_copy_only(made):
    first, second, _ = made
    (copying.REGISTER / f"{second}.json").write_text("{")
    assert "is damaged" in attempt(second, "true").stderr
    assert [status()[name]["state"] for name in (first, second)] == ["idle", "kept"]
    assert [keyless(verb, first).returncode for verb in ("stop", "start")] == [0, 0]
    assert (gate_ports(second), fetch(first, "https://web.test/")[0]) == ([], 200)
    assert keyless("rm", second, "--yes").returncode == 0
    assert not (WORK / second).exists()
