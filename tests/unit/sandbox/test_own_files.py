"""The files of `home` in a real directory, in which an agent is at work."""

import os
import shutil
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.backend import Snapshot
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.own_files import OwnFiles
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.own_wiring import OwnFile
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review import history
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review.compare import compare
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.work import Origin, Work

ME = os.getuid(), os.getgid()


@pytest.fixture
def work(tmp_path):
    (tmp_path / "top/home").mkdir(parents=True)
    return Work(tmp_path / "top", "home", tmp_path / "workspace", tmp_path / "origin.json")


@pytest.fixture
def home(work):
    return work.top / "home"


def run(work, texts):
    """As site.yml does. Returns the warnings."""
    wanted = {path: OwnFile(text.encode(), text.startswith("#!")) for path, text in texts.items()}
    warnings = list(OwnFiles(work).warnings(wanted))
    OwnFiles(work).declare(wanted)
    OwnFiles(work).deliver(ME)
    assert OwnFiles(work).are_current(wanted) and not list(OwnFiles(work).warnings(wanted))
    return warnings


def held(home):
    return {str(path.relative_to(home)): path.read_text() for path in home.rglob("*") if path.is_file()}


def test_edits_removals_and_a_file_that_becomes_a_directory(work, home):
    for texts in ({"a/b/c": "1", "d": "1", "run": "#!"}, {"a": "2", "d/e": "2", "run": "plain"}, {}):
        assert run(work, texts) == []
        assert held(home) == texts and not work.home_changed()
        assert os.access(home / "run", os.X_OK) == (texts.get("run") == "#!")
    assert list(home.iterdir()) == []


def test_the_agents_change_stays_until_the_operator_makes_one_and_is_kept_then(work, home):
    run(work, {"a": "1"})
    (home / "a").write_text("first")
    assert (run(work, {"a": "1"}), held(home), work.home_changed()) == ([], {"a": "first"}, True)
    assert "a.agents-copy" in run(work, {"a": "2"})[0]
    (home / "a").write_text("second")
    run(work, {"a": "3"})
    assert held(home) == {"a": "3", "a.agents-copy": "first", "a.agents-copy-2": "second"}


def test_a_removal_spares_what_the_agent_changed_or_added(work, home):
    run(work, {"s/a": "1", "s/b": "1"})
    for name in ("s/a", "s/new"):
        (home / name).write_text("work")
    assert run(work, {}) == ["s/a is no longer listed, and stays because the agent has changed it."]
    assert held(home) == {"s/a": "work", "s/new": "work"}


@pytest.mark.parametrize(("link", "target"), [("d", "outside"), ("d/a", "outside/a")])
def test_no_link_of_the_agents_is_followed(work, home, tmp_path, link, target):
    run(work, {"d/a": "1"})
    shutil.move(home / "d", tmp_path / "outside")
    (home / link).parent.mkdir(exist_ok=True)
    (home / link).symlink_to(tmp_path / target)
    for texts in ({"d/a": "1"}, {}, {"d/a": "2"}):
        run(work, texts)
        assert held(tmp_path / "outside") == {"a": "1"}
    assert (home / "d/a").read_text() == "2" and (home / f"{link}.agents-copy").is_symlink()


def test_a_seed_gives_way_without_a_word(work, home):
    work.save(Origin(home_files={"settings": "seed"}))
    (home / "settings").write_text("seed")
    assert (run(work, {"settings": "mine"}), held(home)) == ([], {"settings": "mine"})
    assert work.is_seeded_with({"settings": "seed"}) and not work.home_changed()


def test_a_diff_lists_only_the_agents_work_and_a_reset_ends_with_the_present_files(work, home, tmp_path):
    run(work, {"edited": "1", "old/gone": "1", "deleted": "1", "changed": "1"})
    saved = shutil.copytree(work.top, tmp_path / "saved")
    present = {"edited": "2", "new/added": "2", "deleted": "1", "changed": "1"}
    run(work, present)
    (home / "deleted").unlink()
    (home / "changed").write_text("work")
    backend = MagicMock(work=lambda _name: work)
    backend.snapshots = SimpleNamespace(
        listing=lambda _name: [Snapshot("one", 0)],
        workspaces=lambda *_: None,
        other_changes=lambda *_: compare(saved / "home", home, "home"),
        saved=lambda *_: saved,
    )
    assert [each.path for each in history.since(backend, "alpha", "one").changes] == ["changed", "deleted"]
    shutil.rmtree(home)
    shutil.copytree(saved / "home", home)
    OwnFiles(work).deliver(ME)
    assert held(home) == present
