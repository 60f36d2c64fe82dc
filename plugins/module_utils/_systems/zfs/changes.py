"""What changed since a snapshot, from `zfs diff`."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from ..._base.commands import run
from ..._base.display import printable
from ..._base.errors import KeylessError

_CHANGES = {"+": "added", "-": "removed", "M": "modified", "R": "renamed"}
_TYPES = {
    "F": "file",
    "/": "directory",
    "@": "link",
    "|": "pipe",
    "=": "socket",
    "B": "block device",
    "C": "character device",
}


@dataclass(frozen=True)
class Change:
    """Paths are as the os module takes them. They can hold any character: pass them to `printable` for display."""

    change: str
    type: str
    path: str
    new_path: str | None = None


def decode_path(text: str) -> str:
    raw = re.sub(rb"\\0([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), text.encode())
    return raw.decode("utf-8", "surrogateescape")


def parse_diff(text: str) -> list[Change]:
    """The output of `zfs diff -FH`."""
    changes = []
    for line in text.splitlines():
        cells = line.split("\t")
        if len(cells) not in (3, 4) or cells[0] not in _CHANGES or (cells[0] == "R" and len(cells) != 4):
            raise KeylessError(f"Unexpected output from `zfs diff`: {line!r}")
        new_path = decode_path(cells[3]) if cells[0] == "R" else None
        changes.append(Change(_CHANGES[cells[0]], _TYPES.get(cells[1], "other"), decode_path(cells[2]), new_path))
    return changes


def since(snapshot: str, later: str | None = None) -> list[Change]:
    """From `snapshot` to a later snapshot or a clone; by default, to its own dataset as it is now."""
    return parse_diff(run(["zfs", "diff", "-FH", snapshot, *([later] if later else [])]).stdout)


def describe(change: Change) -> Mapping[str, str]:
    described = {"change": change.change, "type": change.type, "path": printable(change.path)}
    if change.new_path is not None:
        described["new_path"] = printable(change.new_path)
    return described
