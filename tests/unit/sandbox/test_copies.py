"""Copies keep holes and hard links, snapshots share what is unchanged, and a restore undoes anything."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import copies, differences, trees
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.review.compare import compare
from hypothesis import given, settings
from hypothesis import strategies as st

ME = os.getuid(), os.getgid()
TERABYTE = 1 << 40


def picture(top):
    """All that a copy keeps."""
    first_paths, found = {}, {}
    for path, status, _parent in trees.walk(top):
        if stat.S_ISREG(status.st_mode):
            content = (top / path).read_bytes(), first_paths.setdefault(status.st_ino, path)
        else:
            content = os.readlink(top / path) if stat.S_ISLNK(status.st_mode) else None
        found[path] = status.st_mode, status.st_mtime_ns, content
    return found


def inodes(top):
    return {node.path: node.status.st_ino for node in trees.walk(top) if not node.is_directory}


def saved(live, name, **options):
    live.with_name(name).mkdir()
    copies.copy(str(live), live.with_name(name), **options)
    return live.with_name(name)


def rewrite_unseen(path, data, offset=0):
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def filled(live):
    for name in ("a", "b", "d/a", "d/d/a"):
        (live / name).parent.mkdir(parents=True, exist_ok=True)
        (live / name).write_text("same")
        os.utime(live / name, (1, 1))
    os.link(live / "a", live / "d/b")
    (live / "c").symlink_to("d")
    return live


@pytest.fixture
def live(tmp_path):
    return filled(tmp_path.resolve() / "live")


def test_a_terabyte_of_holes_is_neither_read_nor_written(live):
    with (live / "sparse").open("wb") as file:
        file.seek(TERABYTE // 2)
        file.write(b"middle")
        file.truncate(TERABYTE)
    first = saved(live, "first")
    assert compare(first, live, "") == []
    rewrite_unseen(live / "sparse", b"in a hole", TERABYTE - 100)
    assert [each.path for each in compare(first, live, "")] == ["sparse"]
    copies.restore(first, live, ME)
    for path in (first / "sparse", live / "sparse"):
        assert (path.stat().st_size, path.stat().st_blocks * 512 < 1 << 20) == (TERABYTE, True)
        with path.open("rb") as file:
            assert os.pread(file.fileno(), 8, TERABYTE // 2 - 1) == b"\0middle\0"
            assert os.pread(file.fileno(), 9, TERABYTE - 100) == bytes(9)


def test_a_later_copy_shares_all_but_an_edit_that_kept_size_and_time(live):
    first = saved(live, "first")
    rewrite_unseen(live / "b", b"SAME")
    second = saved(live, "second", earlier=first)
    assert dict(inodes(second).items() - inodes(first).items()).keys() == {"b", "c"}
    assert ((first / "b").read_text(), picture(second)) == ("same", picture(live))


def test_a_restore_writes_only_what_differs(live):
    first, before = saved(live, "first"), picture(live)
    stamps = {path: (live / path).lstat().st_ctime_ns for path in ("a", "c", "d/a", "d/b", "d/d/a")}
    rewrite_unseen(live / "b", b"SAME")
    copies.restore(first, live, ME)
    assert picture(live) == before
    assert {path: (live / path).lstat().st_ctime_ns for path in stamps} == stamps


def test_no_link_in_any_of_the_trees_is_followed(live):
    outside, first = filled(live.with_name("outside")), saved(live, "first")
    untouched = picture(outside)
    shutil.rmtree(live / "d")
    (live / "d").symlink_to(outside)
    second = saved(live, "second", earlier=first)
    copies.restore(first, live, ME)
    third = saved(live, "third", earlier=second)
    copies.restore(second, live, ME)
    assert picture(outside) == untouched
    assert not {*inodes(outside).values()} & {*inodes(third).values()}


def test_a_restore_removes_extended_attributes_and_special_files(live):
    first, before = saved(live, "first"), picture(live)
    try:
        for path in (".", "b", "d"):
            os.setxattr(live / path, "user.note", b"kept by the agent")
    except (AttributeError, OSError):
        pytest.skip("This file system has no extended attributes.")
    os.mkfifo(live / "pipe")
    copies.restore(first, live, ME)
    assert picture(live) == before
    assert [path for path in (".", "b", "d") if "user.note" in os.listxattr(live / path)] == []


def test_a_restore_reaches_below_the_depth_that_is_compared(live):
    deep = Path(live, *"e" * (trees.DEEPEST + 5), "file")
    deep.parent.mkdir(parents=True)
    deep.write_text("same")
    first = saved(live, "first")
    rewrite_unseen(deep, b"SAME")
    copies.restore(first, live, ME)
    assert deep.read_text() == "same"


def test_a_copy_stops_before_it_takes_more_than_its_room(live):
    (live / "large").write_bytes(os.urandom(1 << 20))
    first = saved(live, "first", room=2 << 20)
    saved(live, "second", room=1 << 19, earlier=first)
    with pytest.raises(OSError, match="large") as refusal:
        saved(live, "third", room=1 << 19)
    assert refusal.value.errno == errno.ENOSPC


def test_a_remembered_comparison_ends_with_the_restore(live):
    first = saved(live, "first")
    (live / "b").unlink()
    with differences.remembered():
        assert differences.between(first, live) is differences.between(first, live)
        copies.restore(first, live, ME)
        assert differences.between(first, live).differences == []


def clear(path):
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)


EDITS = {
    "write": lambda path, _other: path.write_text("other text"),
    "write unseen": lambda path, _other: rewrite_unseen(path, b"S"),
    "same again": lambda path, _other: (clear(path), path.write_text("same"), os.utime(path, (1, 1))),
    "touch": lambda path, _other: os.utime(path, (2, 2)),
    "chmod": lambda path, _other: path.chmod(0o750),
    "remove": lambda path, _other: clear(path),
    "directory": lambda path, _other: (clear(path), path.mkdir()),
    "symbolic link": lambda path, other: (clear(path), path.symlink_to(other.name)),
    "hard link": lambda path, other: other.is_symlink() or (clear(path), os.link(other, path)),
    "move": lambda path, other: other.rename(path),
}
paths = st.sampled_from(["a", "b", "c", "d", "d/a", "d/b", "d/d", "d/d/a"])
edits = st.lists(st.tuples(st.sampled_from(sorted(EDITS)), paths, paths), max_size=5)


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(edits, edits)
def test_after_any_edits_each_copy_is_exact_and_can_be_gone_back_to(early, late):
    with tempfile.TemporaryDirectory() as scratch:
        live, pictures, earlier = filled(Path(scratch).resolve() / "live"), {}, None
        for number, made in enumerate(([], early, late)):
            for edit, path, other in made:
                with contextlib.suppress(OSError):
                    EDITS[edit](live / path, live / other)
            earlier = saved(live, str(number), earlier=earlier)
            pictures[earlier] = picture(live)
        for copy, expected in pictures.items():
            copies.restore(copy, live, ME)
            assert picture(live) == expected
            assert differences.between(copy, live).differences == []
            assert all({*inodes(live).values()}.isdisjoint(inodes(each).values()) for each in pictures)
        assert {copy: picture(copy) for copy in pictures} == pictures


def test_a_restore_removes_a_directory_beyond_the_longest_path(tmp_path):
    live, parts = tmp_path / "live", ["d" * 250] * 20
    live.mkdir()
    with trees.opened(live, parts, create=True) as bottom:
        snapshot = saved(live, "snapshot")
        os.mkdir("added", dir_fd=bottom)
        copies.restore(snapshot, live, ME)
        assert os.listdir(bottom) == []


def test_a_shared_baseline_unfolds_into_files_of_their_own(tmp_path):
    saved, shared, live = (tmp_path / name for name in ("saved", "shared", "live"))
    for directory in (saved / "deep", shared, live):
        directory.mkdir(parents=True)
    (saved / "deep/file").write_text("text")
    (saved / "twin").hardlink_to(saved / "deep/file")
    (saved / "link").symlink_to("/etc")
    copies.share(saved, shared)
    copies.unfold(shared, live, ME)
    assert picture(saved) == picture(shared) == picture(live)
    assert [(top / "twin").samefile(saved / "twin") for top in (shared, live)] == [True, False]
