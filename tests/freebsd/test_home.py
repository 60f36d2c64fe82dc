"""`home` in a jail on a real kernel, where ZFS says what has changed. They run in this order."""

import pytest

from tests.freebsd.deployment import changes
from tests.support import day

NAME = "klt-home"


@pytest.fixture(scope="module")
def dots(tmp_path_factory):
    top = tmp_path_factory.mktemp("dots")
    (top / "skills/tides").mkdir(parents=True)
    (top / "skills/tides/run").write_text("#!/bin/sh\necho high water\n")
    (top / "skills/tides/run").chmod(0o755)
    (top / "notes").write_text("one\n")
    return top


@pytest.fixture(scope="module")
def operator(site, dots):
    site.sandboxes = [{"name": NAME, "home": {"src": str(dots), "dest": "."}}]
    site.play("site.yml", "--skip-tags", "verify")
    yield day.Host(lambda script: site.host.run("sh", f"PATH=$PATH:/usr/local/bin\n{script}"))
    site.sandboxes[0].update(state="absent", discard=True)
    site.apply("firewall,gate,sandboxes")
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)


def inside(operator, script):
    return operator.sh(f"keyless run {NAME} -- sh -ec '{script}'").strip()


def changed(operator):
    return [each["path"] for each in operator.json("diff", NAME)["changes"] if each["part"] == "home"]


def test_the_files_belong_to_the_agent_and_are_not_its_work(operator):
    assert inside(operator, "test -O ~/skills/tides; test -O ~/notes; ~/skills/tides/run") == "high water"
    assert changed(operator) == []


def test_an_edit_and_a_removal_arrive_and_outlast_a_reset(site, operator, dots):
    (dots / "notes").write_text("two\n")
    (dots / "skills/tides/run").unlink()
    site.apply("sandboxes")
    assert (inside(operator, "test ! -e ~/skills; cat ~/notes"), changed(operator)) == ("two", [])
    inside(operator, "echo work > ~/notes")
    assert set(changed(operator)) == {"notes"}
    operator.sh(f"keyless reset {NAME} --yes")
    assert (inside(operator, "test ! -e ~/skills; cat ~/notes"), changed(operator)) == ("two", [])
    assert changes(site.apply("sandboxes")) == 0
