"""The mark that `keyless stop` leaves. Whatever starts a sandbox, or opens the gate to one, looks here first."""

from __future__ import annotations

from pathlib import Path

from .._base import files, roots, state
from .._base.errors import KeylessError
from . import register

DIRECTORY = roots.STATE / "stopped"
# For when the disk is full, which an agent can bring about.
_UNTIL_REBOOT = roots.RUN / "stopped"
FORMAT = state.of_keys("since")


def _marks(name: str) -> list[Path]:
    return [directory / f"{name}.json" for directory in (DIRECTORY, _UNTIL_REBOOT)]


def names() -> list[str]:
    marked = {path.stem for directory in (DIRECTORY, _UNTIL_REBOOT) for path in directory.glob("[!.]*.json")}
    return sorted({*marked, *(copy for name in marked for copy in register.copies_of(name))})


def holder(name: str) -> str | None:
    """Whose mark keeps it stopped. A template's holds for its copies, even for one that is only being made."""
    return next((each for each in (register.template_of(name), name) if any(map(Path.exists, _marks(each)))), None)


def is_on(name: str) -> bool:
    return holder(name) is not None


def put_on(name: str, when: str) -> None:
    lasting, passing = _marks(name)
    try:
        if not lasting.exists():
            files.write(FORMAT.entry(lasting, {"since": when}))
    except OSError as error:
        files.make_parents(passing)
        passing.touch(0o600)
        raise KeylessError(f"{error.strerror} in {DIRECTORY}, so it stays stopped only until a reboot.") from error


def release(name: str) -> None:
    for mark in _marks(name):
        mark.unlink(missing_ok=True)


def notice(name: str) -> str:
    if (template := holder(name)) not in (name, None):
        return f"{name} was stopped with its template, by `keyless stop`. `keyless start {template}` undoes that."
    return f"{name} was stopped with `keyless stop`. `keyless start {name}` lets it run again."


def require_off(name: str, declared_state: str = "present") -> None:
    if declared_state != "present":
        raise KeylessError(
            register.stopped_notice(name) or f"{name} is stopped. Set its state to present, and run site.yml."
        )
    if is_on(name):
        raise KeylessError(notice(name))
