"""`home` in a jail on a real kernel, where ZFS says what has changed. They run in this order."""

from pathlib import Path

from tests.freebsd.deployment import changes

NAME = "klt-home"
# In the test host, which is the controller.
DOTS = Path("/tmp/klt-dots")


def sandboxes(_operator):
    (DOTS / "skills/tides").mkdir(parents=True)
    (DOTS / "skills/tides/run").write_text("#!/bin/sh\necho high water\n")
    (DOTS / "skills/tides/run").chmod(0o755)
    (DOTS / "notes").write_text("one\n")
    return [{"name": NAME, "home": {"src": str(DOTS), "dest": "."}}]


def inside(operator, script):
    return operator.sh(f"keyless run {NAME} -- sh -ec '{script}'").strip()


def changed(operator):
    return [each["path"] for each in operator.json("diff", NAME)["changes"] if each["part"] == "home"]


def test_the_files_belong_to_the_agent_and_are_not_its_work(operator):
    assert inside(operator, "test -O ~/skills/tides; test -O ~/notes; ~/skills/tides/run") == "high water"
    assert changed(operator) == []


def test_an_edit_and_a_removal_arrive_and_outlast_a_reset(site, operator):
    (DOTS / "notes").write_text("two\n")
    (DOTS / "skills/tides/run").unlink()
    site.apply("sandboxes")
    assert (inside(operator, "test ! -e ~/skills; cat ~/notes"), changed(operator)) == ("two", [])
    inside(operator, "echo work > ~/notes")
    assert set(changed(operator)) == {"notes"}
    operator.sh(f"keyless reset {NAME} --yes")
    assert (inside(operator, "test ! -e ~/skills; cat ~/notes"), changed(operator)) == ("two", [])
    assert changes(site.apply("sandboxes")) == 0
