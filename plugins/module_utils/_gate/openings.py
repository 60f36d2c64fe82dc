"""The hosts that `keyless allow` has opened, as this host stores them. Change them under the gate's lock."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable
from pathlib import Path

from .._base import files, records, state
from .._base.changes import Run
from .._base.errors import KeylessError
from .._model.egress import authority
from .._model.opening import Opening, in_force
from . import store
from .journal.lines import timestamp

DIRECTORY = store.STATE / "openings"
FORMAT: state.Format[list[Opening]] = state.Format(
    lambda some: {"openings": [store.encode_opening(each) for each in some]},
    lambda stored: records.from_json(list[Opening], stored["openings"]),
)


def _path(name: str) -> Path:
    return DIRECTORY / f"{name}.json"


def _names() -> list[str]:
    return sorted(path.stem for path in DIRECTORY.glob("[!.]*.json"))


def stored_for(name: str) -> list[Opening]:
    try:
        return FORMAT.load(_path(name)) or []
    except KeylessError:
        # A damaged record opens nothing, and must not hold up a withdrawal.
        return []


def stored() -> tuple[Opening, ...]:
    """With those that have expired, and are not yet cleared away."""
    return tuple(each for name in _names() for each in stored_for(name))


def every() -> tuple[Opening, ...]:
    """Those in force."""
    return in_force(stored(), time.time())


def save(name: str, some: Iterable[Opening]) -> None:
    if listed := sorted(some):
        files.write_all([files.directory(DIRECTORY, 0o700), FORMAT.entry(_path(name), listed)])
    else:
        forget(name)


def forget(name: str) -> None:
    """It needs no lock. The gate's timer sees that they are gone, and closes them."""
    _path(name).unlink(missing_ok=True)


def keep_only(kept: Collection[Opening], run: Run) -> None:
    for name in _names():
        before = stored_for(name)
        for each in (each for each in before if each not in kept):
            run.does(f"{name}: close {authority(*each.destination)}, which `keyless allow` had opened")
        staying = [each for each in before if each in kept]
        if not run.check_mode and not (staying and staying == before):
            save(name, staying)


def described(name: str, some: Iterable[Opening]) -> list[str]:
    """Those of one sandbox, with one phrase for all that were opened together."""
    together: dict[tuple[int, str], list[str]] = {}
    for each in sorted(some):
        together.setdefault((each.until, each.sandbox), []).append(authority(*each.destination))
    return [
        f"{', '.join(hosts)} until {timestamp(until)}" + ("" if owner == name else f" (from {owner})")
        for (until, owner), hosts in sorted(together.items())
    ]


def notice(name: str, some: Collection[Opening]) -> str:
    return f"`keyless allow` lets {name} reach {'; '.join(described(name, some))}." if some else ""
