"""The making and the deleting of a copy are killed before each of their changes. Then the host is torn down."""

import json
import os
import pwd
import signal
from pathlib import Path

import pytest
import yaml

from tests.slow import killer
from tests.support import copying
from tests.support.deployment import INVENTORY, WORK, attempt, changes, gate_ports, inside, keyless, playbook, site
from tests.support.world import SITE

TEMPLATE = {"name": "mould", "agent": "shell", "workspace": str(SITE), "copies": 2}
TEARDOWN = Path(__file__).parents[2] / "playbooks/teardown.yml"
STATE = Path("/var/lib/keyless")
REMOVE = "making.remove(backend, sys.argv[1], print)"
DIES_HALF_WAY = "making._OfOneCopy._inherit_preparation = lambda *_: os.kill(os.getpid(), 9)\n"


@pytest.fixture(scope="module")
def sibling():
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"extra_sandboxes": [TEMPLATE]})
    [name] = copying.make("mould")
    inside(name, "echo mine > work.txt")
    return name


def kills(script, word, record):
    """Yields after each, until it comes to its end."""
    hook = killer.HOOK.replace("/keyless/sandbox/plugins/", "/opt/keyless/lib/")
    while True:
        process = copying.start(f"exec({hook!r}, {{'RECORD': {str(record)!r}}})\n{script}", word)
        errors = process.communicate(timeout=300)[1]
        if process.returncode != -signal.SIGKILL:
            assert process.returncode == 0, errors
            return
        yield


def stage(name):
    return json.loads((copying.REGISTER / f"{name}.json").read_text())["stage"]


def traces():
    accounts = {each.pw_name.removeprefix("sandbox-") for each in pwd.getpwall()}
    names = {*accounts, *os.listdir(WORK), *os.listdir("/etc/keyless/sandboxes"), *copying.copies_of("mould")}
    return {name for name in names if "mould-" in name}


def test_no_half_made_copy_starts_or_holds_a_place(sibling, tmp_path):
    count, seen = 0, {sibling}
    for _ in kills(copying.MAKE, "mould", tmp_path / "kills"):
        count += 1
        for name in set(copying.copies_of("mould")) - seen:
            seen.add(name)
            if stage(name) == "made":
                assert inside(name, "cat index.html") == (SITE / "index.html").read_text()
                assert keyless("rm", name, "--yes").returncode == 0
            else:
                assert attempt(name, "true").returncode == 125
                # As if its minute were over.
                os.utime(copying.REGISTER / f"{name}.json", (0, 0))
    print(f"It was killed {count} times.")
    assert count > 20
    assert traces() == set(copying.copies_of("mould")) and len(traces()) == 2
    assert inside(sibling, "cat work.txt") == "mine\n"


def test_a_copy_that_is_being_deleted_is_whole_or_does_not_start(sibling, tmp_path):
    [name], stages = set(copying.copies_of("mould")) - {sibling}, set()
    inside(name, "echo doomed > work.txt")
    for _ in kills(REMOVE, name, tmp_path / "kills"):
        now = stage(name) if name in copying.copies_of("mould") else "gone"
        stages.add(now)
        result = attempt(name, "cat work.txt")
        assert (result.returncode, result.stdout) == ((0, "doomed\n") if now == "made" else (125, ""))
    assert {"made", "removing"} <= stages
    assert (traces(), gate_ports(name), inside(sibling, "cat work.txt")) == ({sibling}, [], "mine\n")


def leave_one_half_made():
    maker = copying.start(DIES_HALF_WAY + copying.MAKE, "mould")
    maker.communicate(timeout=300)
    assert (maker.returncode, len(traces())) == (-signal.SIGKILL, 2)


def test_a_run_of_the_playbook_sweeps_up(sibling):
    leave_one_half_made()
    assert keyless("verify", sibling).returncode == 0
    assert "delete what an interrupted command left" in site(TEMPLATE, options=["--check", "-v"])
    assert len(traces()) == 2
    site(TEMPLATE)
    assert (traces(), changes(site(TEMPLATE))) == ({sibling}, 0)


def test_a_reset_by_playbook_takes_only_the_copies_that_are_named(sibling):
    [other] = copying.make("mould")
    inside(other, "touch work.txt")
    reset = ["-i", INVENTORY, "playbooks/reset.yml", "-e", "reset_confirm=true"]
    assert "reset only if they are named" in playbook(*reset)
    assert (WORK / other / "workspace/work.txt").exists()
    playbook(*reset, "-e", f"reset_sandboxes={other}")
    assert [(WORK / name / "workspace/work.txt").exists() for name in (sibling, other)] == [True, False]
    assert keyless("rm", other, "--yes").returncode == 0


def test_copies_outlast_their_template_and_a_sandbox_that_claims_their_name(sibling):
    [other] = copying.make("mould")
    output = site({"name": sibling, "agent": "shell", "state": "absent", "discard": True}, succeeds=False)
    words = " ".join(output.split())
    assert "a copy of mould on this host has that name" in words
    assert "sandbox 'mould' is no longer declared" in words
    assert (WORK / sibling / "workspace/work.txt").read_text() == "mine\n"
    for name in (sibling, other):
        assert (f"`keyless rm {name}`" in attempt(name, "true").stderr, gate_ports(name)) == (True, [])
    assert "lost unseen" in keyless("rm", other).stdout
    assert keyless("rm", other, "--yes").returncode == 0
    site(TEMPLATE)
    assert (traces(), inside(sibling, "cat work.txt")) == ({sibling}, "mine\n")


def test_teardown_keeps_a_copy_until_its_work_is_discarded(sibling, tmp_path):
    # Only its play for workstations, since the proxy takes long to come back.
    (tmp_path / "teardown.yml").write_text(yaml.safe_dump(yaml.safe_load(TEARDOWN.read_text())[:1]))
    teardown = ["-i", INVENTORY, tmp_path / "teardown.yml"]
    leave_one_half_made()
    playbook(*teardown)
    assert (copying.copies_of("mould"), sorted(WORK.glob("*mould-*"))) == ([sibling], [WORK / sibling])
    assert not (STATE / "templates.json").exists()
    site(TEMPLATE, base_sandboxes=[], sandbox_eval_engines=[])
    assert inside(sibling, "cat work.txt") == "mine\n"
    playbook(*teardown, "-e", "workstation_sandbox_discard_work=true")
    assert not [path for path in STATE.iterdir() if path.name.startswith(("cop", "task", "templates", "sandboxes"))]
