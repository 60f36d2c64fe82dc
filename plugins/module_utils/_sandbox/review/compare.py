"""Compare two trees, in one of which a sandbox may be at work."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ..._base.trees import DEEPEST, Moving, open_file, read_link, walk
from ..backend import Change

_CHUNK = 1 << 20
TOO_DEEP = "directory too deep to read"


def scan(top: Path) -> dict[str, os.stat_result]:
    """A tree that is not there is empty."""
    return {node.path: node.status for node in walk(top)} if top.exists() else {}


def type_of(path: str, status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):
        return "directory" if path.count("/") < DEEPEST else TOO_DEEP
    return "file" if stat.S_ISREG(status.st_mode) else "link" if stat.S_ISLNK(status.st_mode) else "special file"


def chunks(top: Path, path: str, size: int) -> Iterator[bytes]:
    """Exactly `size` bytes."""
    with open_file(top, path) as file:
        while size:
            chunk = file.read(min(size, _CHUNK))
            if not chunk:
                raise Moving(path)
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
