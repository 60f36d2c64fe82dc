"""The one walker reads a tree's own files, and follows no link out of it."""

import os
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import copies, trees
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError

EVERYTHING = ["dir", "pipe", "to-dir", "to-file", "dir/file"]


@pytest.fixture
def top(tmp_path):
    for name, text in {"top/dir/file": "own", "outside/file": "not its own"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    top = tmp_path.resolve() / "top"
    (top / "to-dir").symlink_to("../outside")
    (top / "to-file").symlink_to("../outside/file")
    os.mkfifo(top / "pipe")
    return top


def test_a_walk_lists_links_and_enters_none(top):
    assert [node.path for node in trees.walk(top)] == EVERYTHING
    with pytest.raises(OSError):
        list(trees.walk(top / "to-dir"))


def test_a_directory_that_becomes_a_link_during_a_walk_is_not_entered(top):
    walk = trees.walk(top)
    assert next(walk).path == "dir"
    (top / "dir").rename(top.parent / "moved")
    (top / "dir").symlink_to("../outside")
    assert [node.path for node in walk] == EVERYTHING[1:-1]


@pytest.mark.parametrize(
    ("path", "content"),
    [
        ("dir/file", b"own"),
        ("/dir/./file", b"own"),
        *((path, None) for path in (*EVERYTHING[:-1], "to-dir/file", "no")),
    ],
)
def test_only_a_regular_file_is_read(top, path, content):
    assert trees.read_file(top, path) == content


def test_no_path_leads_upwards(top):
    with pytest.raises(KeylessError, match="is not a path below"):
        trees.read_file(top, "../outside/file")


def test_a_link_is_read_as_a_link(top):
    assert trees.read_link(top, "to-dir") == "../outside"
    with pytest.raises(trees.Moving):
        trees.read_link(top, "dir/file")


def test_directories_are_not_made_through_a_link(top):
    with trees.parent_of(top, "dir/new/file", create=True):
        assert (top / "dir/new").is_dir()
    with pytest.raises(OSError), trees.parent_of(top, "to-dir/new/file", create=True):
        pass
    assert not (top.parent / "outside/new").exists()


def test_a_copy_keeps_links_as_links(top, tmp_path_factory):
    target = tmp_path_factory.mktemp("copy")
    assert copies.copy(str(top), target) == []
    assert [node.path for node in trees.walk(target)] == [path for path in EVERYTHING if path != "pipe"]
    assert ((target / "dir/file").read_text(), os.readlink(target / "to-file")) == ("own", "../outside/file")
    with pytest.raises(KeylessError, match="now leads through a symbolic link"):
        copies.copy(str(top / "to-dir"), target)


def test_a_fingerprint_changes_with_the_trees_own_files_alone(top):
    before = trees.fingerprint(top)
    (top.parent / "outside/file").write_text("changed")
    assert trees.fingerprint(top) == before
    (top / "dir/file").write_text("changed")
    assert trees.fingerprint(top) != before


@pytest.mark.skipif(os.geteuid() != 0, reason="Only root can give files away.")
def test_a_tree_is_given_away_without_what_its_links_lead_to(top):
    trees.give(top, (4321, 4321))
    assert {(top / path).lstat().st_uid for path in (".", *EVERYTHING)} == {4321}
    assert {(top / path).stat().st_uid for path in ("to-dir", "to-file")} == {0}


def test_a_caller_that_must_miss_nothing_goes_deeper_and_then_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(trees, "_DEEPEST_IN_A_WHOLE", 140)
    deepest = Path(tmp_path, *"d" * 140)
    deepest.mkdir(parents=True)
    assert (len(list(trees.walk(tmp_path))), len(list(trees.walk_whole(tmp_path)))) == (trees.DEEPEST + 1, 140)
    (deepest / "d").mkdir()
    with pytest.raises(OSError, match="nested too deep"):
        list(trees.walk_whole(tmp_path))
