"""The record of what has been run in a sandbox to make it ready: its programs' checks, and its `setup`."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .._base import files, records, roots, state
from .._base.changes import Run
from .._model.sandbox import Confinement, Sandbox

DIRECTORY = roots.STATE / "prepared"


@dataclass(frozen=True)
class Record:
    #: A digest of the programs that were seen to start.
    checked: str = ""
    #: The commands that last ran to their end, on the present clone.
    setup: tuple[str, ...] = ()
    #: The fingerprint of the home as setup left it.
    home: str = ""


FORMAT = state.Format(records.to_json, lambda stored: records.from_json(Record, stored))


def _path(name: str) -> Path:
    return DIRECTORY / f"{name}.json"


def load(name: str) -> Record:
    return FORMAT.load(_path(name)) or Record()


def note(name: str, **changes: Any) -> None:
    before = load(name)
    if (now := replace(before, **changes)) != before:
        files.write(FORMAT.entry(_path(name), now))


def forget(name: str) -> None:
    _path(name).unlink(missing_ok=True)


def uninstall(run: Run, discard: bool) -> None:
    """The programs go. What setup has made stays with the work, and so does the record of it."""
    names = () if discard else (path.stem for path in DIRECTORY.glob("*.json"))
    kept = [name for name in names if replace(load(name), checked="") != Record()]
    run.remove(*([path for path in DIRECTORY.iterdir() if path.stem not in kept] if kept else [DIRECTORY]))
    for name in () if run.check_mode else kept:
        note(name, checked="")


def setup_is_due(sandbox: Confinement) -> bool:
    return bool(sandbox.setup) and load(sandbox.name).setup != sandbox.setup


def setup_is_unfinished(sandbox: Confinement) -> bool:
    return bool(sandbox.setup) and not load(sandbox.name).setup


def remedy(sandbox: Confinement) -> str:
    """A refresh, where there can be one, since a setup may fail on top of its own earlier result."""
    goal = "--refresh" if sandbox.has_clone else "baseline"
    return f"Save your work. Then `keyless reset {sandbox.name} {goal}` runs it."


def unfinished_notice(sandbox: Confinement) -> str:
    """Empty if there is none."""
    text = f"The setup of {sandbox.name} has not succeeded, so no service runs. {remedy(sandbox)}"
    return text if setup_is_unfinished(sandbox) else ""


def programs(sandbox: Sandbox) -> str:
    """Empty if none has a check."""
    decisive = (sandbox.components, sandbox.packages, sorted(sandbox.env.items()), sandbox.limits)
    has_checks = any(each.checks for each in sandbox.components)
    return hashlib.sha256(ascii(decisive).encode()).hexdigest() if has_checks else ""
