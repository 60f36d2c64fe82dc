"""The commits that the operator has pushed into a clone. The record lies where no sandbox reaches."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ..._base import files, state
from ..work import Work

FORMAT = state.of_keys("commits")
# Each stands for all of its history, so an old one is rarely missed.
_KEPT = 2000


def _path(work: Work) -> Path:
    return work.record.with_name("pushed.json")


def noted(work: Work) -> list[str]:
    """Oldest first."""
    return list((FORMAT.load(_path(work)) or {}).get("commits", ()))


def note(work: Work, commits: Sequence[str]) -> None:
    if commits:
        with files.locked(_path(work).with_suffix(".lock")):
            earlier = [commit for commit in noted(work) if commit not in commits]
            files.write(FORMAT.entry(_path(work), {"commits": [*earlier, *dict.fromkeys(commits)][-_KEPT:]}))
