"""When each opening began and ended. Root writes it, so it is not in the gate's own directory."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from urllib.parse import quote

from .._base import files, roots
from .._model.egress import authority
from .._model.opening import Opening
from .journal import lines
from .journal.layout import Log
from .store import Roster

DIRECTORY = roots.LOGS / "openings"


def of(name: str) -> Log:
    return Log(DIRECTORY, name)


def events(before: Sequence[Opening], after: Sequence[Opening], now: float) -> Iterator[tuple[float, str, Opening]]:
    """In the order of their times. One that is given a new end has not been closed."""
    renewed = {(each.sandbox, each.destination) for each in after}
    for each in sorted(set(before) - set(after), key=lambda each: (each.until, each)):
        if each.until <= now:
            yield each.until, "expired", each
        elif (each.sandbox, each.destination) not in renewed:
            yield now, "revoked", each
    yield from ((now, "opened", each) for each in sorted(set(after) - set(before)))


def _line(when: float, what: str, opening: Opening) -> bytes:
    said = {"decision": what, "method": "allow", "target": authority(*opening.destination), "status": "0"}
    more = {"until": lines.timestamp(opening.until), "user": quote(opening.user)}
    return lines.write({"time": lines.timestamp(when), **said, **more})


def note(before: Roster, after: Roster, now: float) -> None:
    """A template's openings go into the logs of its copies too."""
    for name in sorted({*before.callers, *after.callers}):
        held = (roster.callers[name].openings if name in roster.callers else () for roster in (before, after))
        if text := b"".join(_line(*event) for event in events(next(held), next(held), now)):
            files.write(files.directory(DIRECTORY, 0o700))
            with of(name).current.open("ab") as file:
                file.write(text)
