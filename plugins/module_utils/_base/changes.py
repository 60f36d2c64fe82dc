"""What a run changes on a host, for its result and its diff."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import files


@dataclass
class Run:
    """Each step notes what it changes, and in check mode stops there."""

    check_mode: bool
    warn: Callable[[str], None]

    def __post_init__(self) -> None:
        self.changes: list[str] = []
        self.diffs: list[dict[str, str]] = []
        # The files that check mode would have written or deleted.
        self.spared: set[Path] = set()

    def does(self, change: str) -> bool:
        if change not in self.changes:
            self.changes.append(change)
        return not self.check_mode

    def write(self, entries: Iterable[files.Entry], change: str = "") -> bool:
        """Those that differ. Returns whether it has written any."""
        outdated = files.outdated(entries)
        self.diffs += files.diffs(outdated)
        for entry in outdated:
            if self.does(change or f"write {entry.path}"):
                files.write(entry)
            else:
                self.spared.add(entry.path)
        return bool(outdated) and not self.check_mode

    def remove(self, *paths: Path) -> None:
        for path in paths:
            if not path.exists():
                continue
            if self.does(f"delete {path}"):
                files.remove(path)
            else:
                self.spared.add(path)

    def result(self) -> dict[str, Any]:
        summary = {"before": "", "after": "".join(f"{change}\n" for change in self.changes)}
        return {"changed": bool(self.changes), "changes": self.changes, "diff": [summary, *self.diffs]}
