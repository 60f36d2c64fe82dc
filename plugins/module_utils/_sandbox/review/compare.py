"""Compare two trees, in one of which a sandbox may be at work."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from ..._base import differences, progress
from ..._base.trees import DEEPEST, Moving, open_file
from ..backend import Change

_CHUNK = 1 << 20
TOO_DEEP = "directory too deep to read"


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
    with progress.step(f"Comparing the {part}"):
        found = sorted(each for each in differences.between(before, now).differences if not each.is_slight)
    parents = {each.path.rpartition("/")[0] for each in found}
    changes = []
    for path, old, new, _is_slight in found:
        was, is_now = (status and type_of(path, status) for status in (old, new))
        if was == is_now:
            changes.append(Change(part, "modified", str(was), path))
            continue
        for change, kind in (("removed", was), ("added", is_now)):
            if kind and (kind != "directory" or path not in parents):
                changes.append(Change(part, change, str(kind), path))
    return changes
