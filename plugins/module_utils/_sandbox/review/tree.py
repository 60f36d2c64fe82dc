"""Compare trees in which a sandbox may be at work. Each step is relative to an open directory, and follows no link."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from ..._base.errors import KeylessError
from ..backend import Change

Listing = dict[str, os.stat_result]
_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# Each level holds a descriptor, and macOS starts a process with room for 256.
_DEEPEST = 128
_CHUNK = 1 << 20
# What a name gives when it has been deleted or replaced. FreeBSD refuses a link with EMLINK.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EMLINK)
TOO_DEEP = "directory too deep to read"


def scan(top: Path) -> Listing:
    """Everything below `top`, by relative path. A tree that is not there is empty."""
    found: Listing = {}

    def visit(parent: int | None, name: str, prefix: str) -> None:
        descriptor = os.open(name, _NO_LINK | os.O_DIRECTORY, dir_fd=parent)
        try:
            for child in os.listdir(descriptor):
                with _unless_gone():
                    status = os.stat(child, dir_fd=descriptor, follow_symlinks=False)
                    # ZFS's own door to the snapshots has this inode, which no file has.
                    if prefix or (child, status.st_ino) != (".zfs", 1):
                        found[prefix + child] = status
                        if type_of(prefix + child, status) == "directory":
                            visit(descriptor, child, f"{prefix}{child}/")
        finally:
            os.close(descriptor)

    if top.exists():
        visit(None, str(top), "")
    return found


@contextlib.contextmanager
def _unless_gone() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _GONE:
            raise


def type_of(path: str, status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):
        return "directory" if path.count("/") < _DEEPEST else TOO_DEEP
    return "file" if stat.S_ISREG(status.st_mode) else "link" if stat.S_ISLNK(status.st_mode) else "special file"


@contextlib.contextmanager
def _parent(top: Path, path: str) -> Iterator[tuple[int, str]]:
    *directories, name = path.split("/")
    descriptor = os.open(top, _NO_LINK | os.O_DIRECTORY)
    try:
        for directory in directories:
            outer, descriptor = descriptor, os.open(directory, _NO_LINK | os.O_DIRECTORY, dir_fd=descriptor)
            os.close(outer)
        yield descriptor, name
    except OSError as error:
        if error.errno in (*_GONE, errno.EINVAL):
            raise _moving(path) from error
        raise
    finally:
        os.close(descriptor)


class Moving(KeylessError):
    """A file changed while it was being read."""


def _moving(path: str) -> Moving:
    return Moving(f"{path!a} changed while it was read. Wait for the agent, or use `keyless stop`.")


def open_file(top: Path, path: str) -> BinaryIO:
    with _parent(top, path) as (parent, name):
        descriptor = os.open(name, _NO_LINK, dir_fd=parent)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise _moving(path)
    return open(descriptor, "rb")


def read_link(top: Path, path: str) -> str:
    with _parent(top, path) as (parent, name):
        return os.readlink(name, dir_fd=parent)


def chunks(top: Path, path: str, size: int) -> Iterator[bytes]:
    """Exactly `size` bytes."""
    with open_file(top, path) as file:
        while size:
            chunk = file.read(min(size, _CHUNK))
            if not chunk:
                raise _moving(path)
            size -= len(chunk)
            yield chunk


def compare(before: Path, now: Path, part: str) -> list[Change]:
    """By content, since a sandbox can set a file's times. A directory is listed only if it is empty."""
    old, new = scan(before), scan(now)
    parents = {path.rpartition("/")[0] for path in (*old, *new)}
    changes = []
    for path in sorted(old.keys() | new.keys()):
        was, is_now = (type_of(path, side[path]) if path in side else None for side in (old, new))
        if was == is_now:
            if was != "directory" and not _is_same(path, before, old[path], now, new[path]):
                changes.append(Change(part, "modified", str(was), path))
            continue
        for change, kind in (("removed", was), ("added", is_now)):
            if kind and (kind != "directory" or path not in parents):
                changes.append(Change(part, change, kind, path))
    return changes


def _is_same(path: str, before: Path, old: os.stat_result, now: Path, new: os.stat_result) -> bool:
    kind = type_of(path, new)
    try:
        if kind == "link":
            return read_link(before, path) == read_link(now, path)
        if kind != "file":
            return kind != TOO_DEEP
        if old.st_size != new.st_size or (old.st_mode ^ new.st_mode) & 0o777:
            return False
        # A ZFS snapshot keeps both, and nothing but the kernel sets the second.
        if (old.st_ino, old.st_ctime_ns) == (new.st_ino, new.st_ctime_ns):
            return True
        pairs = zip(chunks(before, path, old.st_size), chunks(now, path, new.st_size))
        return all(one == other for one, other in pairs)
    except Moving:
        return False
