"""What would be lost with a copy."""

from __future__ import annotations

from dataclasses import replace

from ..._base.errors import KeylessError
from ..._gate import register
from .. import resets
from ..backend import BASELINE, Backend
from ..review import history
from ..review.history import Losses

NOTHING = Losses(BASELINE, [], [], [], False)


def of(backend: Backend, name: str) -> Losses:
    """One that cannot be read must still be deletable, so that is a note and no error."""
    try:
        copy = None if name in register.damaged() else register.load(name)
        if copy and copy.stage != "made":
            return replace(NOTHING, notes=["It is unfinished, so it holds no work."])
        resets.require_finished(name)
        return history.since(backend, name, BASELINE)
    except (KeylessError, OSError) as error:
        notes = ["Its files cannot be compared, so any work in its workspace and home is lost unseen.", str(error)]
        return replace(NOTHING, notes=notes, is_partial=True)


def exceed(now: Losses, shown: Losses) -> bool:
    is_within = {*now.changes} <= {*shown.changes} and {*now.newer_snapshots} <= {*shown.newer_snapshots}
    return not is_within or (now.is_partial and not shown.is_partial)
