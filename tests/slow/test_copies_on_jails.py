"""Copies outlive what they are clones of, on the simulated host. The tests build on one another."""

import json
import subprocess
import sys
from pathlib import Path

from tests.slow import killer
from tests.slow.test_killed_on_jails import CHECK, site
from tests.support import jail_copies as copies
from tests.support.deployment import CHECKOUT, changes, keyless, playbook, steps
from tests.support.freebsd import state
from tests.support.freebsd.zfs import zfs
from tests.support.jail_copies import DATASETS, JAILS, SHELF

MOULD = {"name": "mould", "agent": "shell", "workspace": "/srv/own", "copies": 6, "setup": "true"}
NEW_IMAGE = {"agent_jail_image_generation": "2"}


def succeeds(*words):
    result = keyless(*words)
    assert result.returncode == 0, result.stdout + result.stderr


def jid(name):
    return state.read()["jails"][name]["jid"]


def images():
    return {path.name for path in JAILS.glob("keyless-image-*")}


def work_in(name):
    (path := JAILS / name / "workspace/work").write_text(name)
    return path


def killing(tmp_path, *precious):
    Path("/tmp/precious.json").write_text(json.dumps(list(map(str, precious))))
    return killer.install(tmp_path, copies.PYTHON, CHECK)


def assert_survived(kills, least):
    assert [kill for kill in kills() if kill["failed"]] == []
    assert len(kills()) >= least


def test_a_copy_has_the_baseline_and_not_the_templates_later_work():
    subprocess.run([sys.executable, "-m", "tests.support.freebsd"], cwd=CHECKOUT, check=True)
    zfs(["create", "-o", "mountpoint=/srv/own", "zroot/own"], None)
    Path("/srv/own/index.html").write_text("first\n")
    site([MOULD])
    assert copies.origins("mould")[1] == "zroot/own@keyless-mould"
    work_in("mould")
    copies.make("mould-1", "mould")
    assert [path.name for path in (JAILS / "mould-1/workspace").iterdir()] == ["index.html"]
    work_in("mould-1")


def test_the_template_is_reset_and_refreshed_under_a_copy_that_goes_on():
    before = jid("mould-1")
    copies.reset("mould")
    assert not (JAILS / "mould/workspace/work").exists()
    Path("/srv/own/index.html").write_text("second\n")
    copies.reset("mould", refresh=True)
    assert steps(site([MOULD], "-v")) == ["mould: run its setup"]
    copies.make("mould-2", "mould")
    texts = [(JAILS / name / "workspace/index.html").read_text() for name in ("mould", "mould-1", "mould-2")]
    assert texts == ["second\n", "first\n", "second\n"]
    assert ((JAILS / "mould-1/workspace/work").read_text(), jid("mould-1")) == ("mould-1", before)
    assert copies.origins("mould-1")[1].startswith(SHELF)
    assert "copied" not in keyless("snapshot", "mould", "--list").stdout


def test_the_template_takes_a_new_image_and_even_an_untouched_copy_goes_on():
    before, old = [jid("mould-1"), jid("mould-2")], images()
    predicted = steps(site([MOULD], "-v", "--check", **NEW_IMAGE))
    assert steps(site([MOULD], "-v", **NEW_IMAGE)) == predicted
    [new] = images() - old
    assert copies.origins("mould")[0] == f"{DATASETS}/{new}/root@ready"
    assert ([jid("mould-1"), jid("mould-2")], old < images()) == (before, True)
    assert changes(site([MOULD], **NEW_IMAGE)) == 0


def test_what_copies_began_with_goes_with_the_last_of_them():
    copies.remove("mould-1")
    assert copies.shelved()
    copies.remove("mould-2")
    assert copies.shelved() == []
    assert [name for name in state.read()["datasets"] if name.startswith("zroot/own@")] == ["zroot/own@keyless-mould"]
    site([MOULD], **NEW_IMAGE)
    assert len(images()) == 1


def test_making_a_copy_is_killed_at_each_step(tmp_path):
    copies.make_for_directory("mould-3", "mould", "/srv/own")
    assert "origin" not in state.read()["datasets"][f"{DATASETS}/mould-3/workspace"], "It is read as its user."
    python, kills = killing(tmp_path, work_in("mould-3"))
    copies.make("mould-4", "mould-3", python)
    assert_survived(kills, 30)
    assert copies.origins("mould-4") == [f"{DATASETS}/mould-3/{part}@baseline" for part in ("root", "workspace")]
    assert changes(site([MOULD], **NEW_IMAGE)) == 0


def test_deleting_the_origin_of_a_copy_is_killed_at_each_step(tmp_path):
    python, kills = killing(tmp_path, work_in("mould-4"))
    before = jid("mould-4")
    copies.remove("mould-3", python)
    assert_survived(kills, 15)
    assert (jid("mould-4"), (JAILS / "mould-3").exists(), "mould-3" in copies.links()["slots"]) == (
        before,
        False,
        False,
    )
    assert not list(state.home().glob("unmountable/**/work")), "What was deleted stays in no dataset."
    assert changes(site([MOULD], **NEW_IMAGE)) == 0


def test_a_clone_of_the_operators_still_keeps_a_template():
    copies.make("mould-5", "mould")
    zfs(["clone", f"{DATASETS}/mould/workspace@baseline", "zroot/mine"], None)
    words = ["-i", CHECKOUT / "molecule/freebsd/inventory", "site.yml", "--skip-tags=verify"]
    output = playbook(*words, variables={"sandboxes": [{"name": "mould", "state": "absent"}]}, succeeds=False)
    assert "zroot/mine is a clone of" in " ".join(output.split())
    assert (JAILS / "mould/workspace/index.html").exists()
    zfs(["destroy", "zroot/mine"], None)


def test_the_template_is_deleted_and_its_copies_are_stopped_and_kept():
    precious = [work_in("mould-5"), JAILS / "mould-4/workspace/work"]
    site([{"name": "mould", "state": "absent"}])
    assert (state.read()["jails"], (JAILS / "mould").exists()) == ({}, False)
    assert all(path.exists() for path in precious)
    for name in ("mould-4", "mould-5"):
        succeeds("rm", name, "--yes")
    assert (copies.shelved(), copies.links()["slots"]) == ([], {})
    assert not [name for name in state.read()["datasets"] if name.startswith("zroot/own@")]
