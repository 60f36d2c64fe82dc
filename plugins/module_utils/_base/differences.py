"""Where a tree differs from a saved one. A sandbox may be at work in it, so no link is followed.

Files are compared by content. Their owner can set their times, and can change some without even moving their ctime.
"""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from . import contents, progress, trees


class Difference(NamedTuple):
    path: str
    was: os.stat_result | None
    now: os.stat_result | None
    #: Whether only its time, owner, special bits, extended attributes or hard links differ. Or a directory's mode.
    is_slight: bool = False


class Survey(NamedTuple):
    #: A directory comes before what is in it.
    differences: list[Difference]
    #: For each inode of the saved tree, a path at which the other has it unchanged.
    kept: dict[int, str]


_remembered: list[dict[tuple[object, ...], Survey]] = []


@contextlib.contextmanager
def remembered() -> Iterator[None]:
    """Two trees are read only once. Nothing else may change them during the block."""
    _remembered.append({})
    try:
        yield
    finally:
        _remembered.pop()


def between(saved: Path, live: Path, *, forget: bool = False) -> Survey:
    """A tree that is not there is empty. `forget` is for a caller that is about to change one."""
    key = (saved, live, *(top.exists() and top.stat().st_ino for top in (saved, live)))
    known = _remembered[-1] if _remembered else {}
    if key not in known:
        known[key] = _Surveyor().survey(saved, live)
    return known.pop(key) if forget else known[key]


def added_attributes(descriptor: int) -> list[str]:
    """The extended attributes that a file's owner can set. No copy has them."""
    try:
        names: list[str] = getattr(os, "listxattr", lambda _descriptor: [])(descriptor)
    except OSError:
        return []
    return names and [name for name in names if name.startswith(("user.", "system.posix_acl_"))]


def _open(top: int | None, parts: list[str], stack: contextlib.ExitStack) -> int | None:
    with trees.unless_gone():
        return None if top is None else stack.enter_context(trees.opened(top, parts))
    return None


def _statuses(directory: int | None) -> dict[str, os.stat_result]:
    found = {}
    for name in () if directory is None else os.listdir(directory):
        try:
            found[name] = os.lstat(name, dir_fd=directory)
        except FileNotFoundError:
            continue
    if ".zfs" in found and found[".zfs"].st_ino == trees.ZFS_DOOR:
        del found[".zfs"]
    return found


class _Surveyor:
    def __init__(self) -> None:
        self._found = Survey([], {})
        # Two paths must be one file in both trees, or in neither.
        self._partners: dict[int, int] = {}
        self._taken: set[int] = set()

    def survey(self, saved: Path, live: Path) -> Survey:
        with contextlib.ExitStack() as whole:
            tops = [whole.enter_context(trees.opened(top, ())) if top.exists() else None for top in (saved, live)]
            self._owner = tops[1] is not None and os.fstat(tops[1])[stat.ST_UID : stat.ST_GID + 1]
            pending: list[list[str]] = [[]]
            while pending:
                parts = pending.pop()
                with contextlib.ExitStack() as stack:
                    names = self._directory(parts, _open(tops[0], parts, stack), _open(tops[1], parts, stack))
                pending += [[*parts, name] for name in names if len(parts) < trees.DEEPEST]
        return self._found

    def _directory(self, parts: list[str], old: int | None, new: int | None) -> list[str]:
        """Returns the names that are a directory on either side."""
        before, after, below = _statuses(old), _statuses(new), []
        prefix, note = "".join(f"{part}/" for part in parts), self._found.differences.append
        if parts and old is not None and new is not None and not self._has_same_details(old, new):
            note(Difference(prefix[:-1], os.fstat(old), os.fstat(new), is_slight=True))
        for name in sorted(before.keys() | after.keys()):
            progress.count()
            was, now = before.get(name), after.get(name)
            old_kind, kind = was and stat.S_IFMT(was.st_mode), now and stat.S_IFMT(now.st_mode)
            if stat.S_IFDIR in (old_kind, kind):
                below.append(name)
            if not (was and now) or old_kind != kind or (kind == stat.S_IFDIR and len(parts) >= trees.DEEPEST):
                note(Difference(prefix + name, was, now))
            elif kind != stat.S_IFDIR:
                try:
                    is_same, is_plain = _same_content(name, old, was, new, now)
                except OSError as error:
                    if error.errno not in trees.REPLACED:
                        raise
                    is_same = is_plain = False
                if is_same and is_plain and self._is_as_saved(was, now) and self._pairs(was, now):
                    self._found.kept[was.st_ino] = prefix + name
                else:
                    note(Difference(prefix + name, was, now, is_slight=is_same))
        return below

    def _has_same_details(self, old: int, new: int) -> bool:
        return self._is_as_saved(os.fstat(old), os.fstat(new)) and not added_attributes(new)

    def _is_as_saved(self, was: os.stat_result, now: os.stat_result) -> bool:
        return (was.st_mode, was.st_mtime_ns, self._owner) == (now.st_mode, now.st_mtime_ns, (now.st_uid, now.st_gid))

    def _pairs(self, was: os.stat_result, now: os.stat_result) -> bool:
        if was.st_ino in self._partners or now.st_ino in self._taken:
            return self._partners.get(was.st_ino) == now.st_ino
        self._partners[was.st_ino] = now.st_ino
        self._taken.add(now.st_ino)
        return not os.path.samestat(was, now)


def _same_content(
    name: str, old: int | None, was: os.stat_result, new: int | None, now: os.stat_result
) -> tuple[bool, bool]:
    """Of two things of one kind. And whether the second is free of extended attributes."""
    if stat.S_ISLNK(now.st_mode):
        return os.readlink(name, dir_fd=old) == os.readlink(name, dir_fd=new), True
    if not stat.S_ISREG(now.st_mode):
        return True, True
    if was.st_size != now.st_size or (was.st_mode ^ now.st_mode) & 0o777:
        return False, False
    # A ZFS snapshot keeps both, and there every write moves the second.
    if was.st_ctime_ns == now.st_ctime_ns and was.st_ino == now.st_ino:
        return True, True
    saved = os.open(name, trees.NO_LINK, dir_fd=old)
    try:
        live = os.open(name, trees.NO_LINK, dir_fd=new)
        try:
            return contents.are_equal(saved, live, now.st_size), not added_attributes(live)
        finally:
            os.close(live)
    finally:
        os.close(saved)
