"""Say what a verb would lose, and ask."""

from __future__ import annotations

import sys

from .._sandbox.review.history import Losses
from .changes import change_lines

_LOSSES_SHOWN = 20


def loss_lines(name: str, lost: Losses) -> list[str]:
    lines = change_lines(lost.changes)
    if len(lines) > _LOSSES_SHOWN:
        lines[_LOSSES_SHOWN:] = [f"and more: `keyless diff {name} {lost.snapshot} --all` lists all {len(lost.changes)}"]
    return lines


def agrees(question: str) -> bool:
    """Never without a terminal."""
    if not sys.stdin or not sys.stdin.isatty():
        return False
    sys.stdout.flush()
    sys.stderr.write(f"{question} [y/N] ")
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")
