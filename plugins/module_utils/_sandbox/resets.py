"""A reset takes many steps. A mark stands from the first to the last, so that the next command can finish it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from .._base import files, roots, state
from .._base.errors import KeylessError, prefixed
from .._base.locks import sandbox_lock
from .backend import Backend, Reset, Warn

DIRECTORY = roots.STATE / "resetting"
# For when the disk is full, which is when a reset is needed most.
_UNTIL_REBOOT = roots.RUN / "resetting"
FORMAT = state.Format(Reset._asdict, lambda stored: Reset(**stored))


def _marks(name: str) -> list[Path]:
    return [directory / f"{name}.json" for directory in (_UNTIL_REBOOT, DIRECTORY)]


def unfinished(name: str) -> Reset | None:
    """It may be under way in another process, unless the caller holds the sandbox's lock."""
    return next(filter(None, map(FORMAT.load, _marks(name))), None)


@contextlib.contextmanager
def marked(name: str, reset: Reset) -> Iterator[None]:
    """Hold the sandbox's lock, and end its processes first: finishing loses whatever they would write."""
    passing, lasting = _marks(name)
    if unfinished(name) != reset:
        try:
            files.write(FORMAT.entry(lasting, reset))
            passing.unlink(missing_ok=True)
        except OSError:
            files.write(FORMAT.entry(passing, reset))
    yield
    if reset.refresh:
        # Late, since every `keyless run` loads this file.
        from . import preparation

        preparation.note(name, setup=())
    forget(name)


def forget(name: str) -> None:
    for mark in reversed(_marks(name)):
        mark.unlink(missing_ok=True)


def notice(name: str) -> str:
    return f"A reset of {name} is not finished. If it was interrupted, the next command that uses {name} finishes it."


def require_finished(name: str) -> None:
    if unfinished(name):
        raise KeylessError(notice(name))


def require_unneeded(name: str, label: str) -> None:
    if (reset := unfinished(name)) and reset.snapshot == label:
        raise KeylessError(notice(name))


def finish(backend: Backend, name: str, warn: Warn) -> None:
    """Waits for one that is under way."""
    if name not in backend.settings.names() or not unfinished(name):
        return
    with sandbox_lock(name):
        if reset := unfinished(name):
            goal = "a new copy of its source" if reset.refresh else reset.snapshot
            with prefixed(f"The reset of {name} to {goal} was interrupted, and cannot be finished."):
                backend.finish_reset(name, reset, warn)
            warn(f"The reset of {name} to {goal} was interrupted, and is now finished.")
