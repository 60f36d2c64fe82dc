"""The making and the deleting of a copy are killed before each of their changes. Then the host is torn down."""

import json
import os
import pwd
import signal
from pathlib import Path

import pytest
import yaml

from tests.slow import killer
from tests.support import copying, tasks
from tests.support.deployment import INVENTORY, WORK, attempt, changes, gate_ports, inside, keyless, playbook, site
from tests.support.world import SITE

TEMPLATE = {"name": "mould", "agent": "shell", "workspace": str(SITE), "copies": 2}
TEARDOWN = Path(__file__).parents[2] / "playbooks/teardown.yml"
STATE = Path("/var/lib/keyless")
ALONE = {"base_sandboxes": [], "sandbox_eval_engines": []}
# Each attempt is a fork, since a new interpreter would take longer than the attempt.
KILLING = """
import json
from keyless._base import changes, locks
from keyless._gate import register
from keyless._sandbox import templates

def is_killed(job, name):
    if (child := os.fork()) == 0:
        exec(sys.argv[2], {"RECORD": sys.argv[3]})
        job()
        os._exit(0)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -9)
    with locks.copy_lock(name):
        copy = register.load(name)
    try:
        starts = bool(backend.settings.ready(name))
    except KeylessError:
        starts = False
    if status:
        has_files = (backend.work(name).workspace / "index.html").exists()
        print(json.dumps([copy and copy.stage, starts, has_files]), flush=True)
    return bool(status)
"""
MAKE = """
register.CLAIM_SECONDS = 0
while True:
    name = places.new_name(backend, sys.argv[1])
    copy = making.of_baseline(backend, name, sys.argv[1])
    if not is_killed(lambda: (places.claim(copy), making.make(backend, name, repr)), name):
        break
    if register.has(name) and register.load(name).stage == "made":
        making.remove(backend, name, repr)
    making.sweep(backend, templates.load().host, changes.Run(False, sys.exit))
    assert not register.has(name)
"""
REMOVE = """
while is_killed(lambda: making.remove(backend, sys.argv[1], repr), sys.argv[1]):
    pass
"""
DIES_HALF_WAY = "making._OfOneCopy._inherit_preparation = lambda *_: os.kill(os.getpid(), 9)\n"


def deploy(sandbox, **options):
    return site(sandbox, **ALONE, **options)


@pytest.fixture(scope="module")
def sibling():
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"extra_sandboxes": [TEMPLATE], **ALONE})
    [name] = copying.make("mould")
    inside(name, "echo mine > work.txt")
    return name


def kills(script, word, record):
    """After each: the copy's stage, whether it would start, and whether it has its files."""
    hook = killer.HOOK.replace("/keyless/sandbox/plugins/", "/opt/keyless/lib/")
    process = copying.start(KILLING + script, word, hook, record)
    output, errors = process.communicate(timeout=1800)
    assert process.returncode == 0, errors
    found = [tuple(json.loads(line)) for line in output.splitlines()]
    print(f"It was killed {len(found)} times.")
    return found


def traces():
    accounts = {each.pw_name.removeprefix("sandbox-") for each in pwd.getpwall()}
    names = {*accounts, *os.listdir(WORK), *os.listdir("/etc/keyless/sandboxes"), *copying.copies_of("mould")}
    return {name for name in names if "mould-" in name}


def test_no_half_made_copy_starts_or_stays(sibling, tmp_path):
    found = kills(MAKE, "mould", tmp_path / "kills")
    assert {("making", False, False), ("making", False, True)} <= set(found)
    assert all(
        (starts, has_files) == (True, True) if stage == "made" else not starts for stage, starts, has_files in found
    )
    assert traces() == set(copying.copies_of("mould")) and len(traces()) == 2
    assert inside(sibling, "cat work.txt") == "mine\n"


def test_a_copy_that_is_being_deleted_is_whole_or_does_not_start(sibling, tmp_path):
    [name] = set(copying.copies_of("mould")) - {sibling}
    found = kills(REMOVE, name, tmp_path / "kills")
    assert {("made", True, True), ("removing", False, True), ("removing", False, False)} <= set(found)
    assert all(
        (starts, has_files) == (True, True) if stage == "made" else not starts for stage, starts, has_files in found
    )
    assert (traces(), gate_ports(name), inside(sibling, "cat work.txt")) == ({sibling}, [], "mine\n")


def test_rm_cancels_a_task_and_deletes_its_record_only_the_second_time(sibling):
    name = tasks.start_lingering("mould")
    queued = tasks.start("mould", "true")
    assert "waits its turn" in keyless("rm", queued, "--yes").stdout
    assert "still at work" in keyless("rm", name).stdout
    assert tasks.lingering()
    assert keyless("rm", name, "--yes").returncode == 0
    task = tasks.answer("show", name)
    assert (task["outcome"], task["files"]) == ("cancelled", {"work.txt": "added"})
    assert (traces(), tasks.lingering(), keyless("rm", name).returncode) == ({sibling}, [], 1)
    assert tasks.answer("rm", name, "--yes")["kind"] == "record"
    finished = tasks.ended(tasks.start("mould", "touch new"))["name"]
    assert "project are saved outside it" in keyless("rm", finished).stdout
    inside(finished, "touch newer")
    assert "may be nowhere else" in keyless("rm", finished, "--yes").stdout
    assert list(tasks.answer("tasks", "mould")) == [finished]


def leave_one_half_made():
    maker = copying.start(DIES_HALF_WAY + copying.MAKE, "mould")
    maker.communicate(timeout=300)
    assert (maker.returncode, len(traces())) == (-signal.SIGKILL, 2)


def test_a_run_of_the_playbook_sweeps_up(sibling):
    leave_one_half_made()
    assert keyless("verify", sibling).returncode == 0
    assert "delete what an interrupted command left" in deploy(TEMPLATE, options=["--check", "-v"])
    assert len(traces()) == 2
    deploy(TEMPLATE)
    assert (traces(), changes(deploy(TEMPLATE))) == ({sibling}, 0)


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
    output = deploy({"name": sibling, "agent": "shell", "state": "absent", "discard": True}, succeeds=False)
    words = " ".join(output.split())
    assert "a copy of mould on this host has that name" in words
    assert "sandbox 'mould' is no longer declared" in words
    assert (WORK / sibling / "workspace/work.txt").read_text() == "mine\n"
    for name in (sibling, other):
        assert (f"`keyless rm {name}`" in attempt(name, "true").stderr, gate_ports(name)) == (True, [])
    assert "lost unseen" in keyless("rm", other).stdout
    assert keyless("rm", other, "--yes").returncode == 0
    deploy(TEMPLATE)
    assert (traces(), inside(sibling, "cat work.txt")) == ({sibling}, "mine\n")


def test_teardown_keeps_a_copy_until_its_work_is_discarded(sibling, tmp_path):
    # Only its play for workstations, since the proxy takes long to come back.
    (tmp_path / "teardown.yml").write_text(yaml.safe_dump(yaml.safe_load(TEARDOWN.read_text())[:1]))
    teardown = ["-i", INVENTORY, tmp_path / "teardown.yml"]
    leave_one_half_made()
    playbook(*teardown)
    assert (copying.copies_of("mould"), sorted(WORK.glob("*mould-*"))) == ([sibling], [WORK / sibling])
    assert not (STATE / "templates.json").exists()
    deploy(TEMPLATE)
    assert inside(sibling, "cat work.txt") == "mine\n"
    playbook(*teardown, "-e", "workstation_sandbox_discard_work=true")
    assert not [path for path in STATE.iterdir() if path.name.startswith(("cop", "task", "templates", "sandboxes"))]
