"""A settings file and its ledger on disk: observe, plan, apply."""

from __future__ import annotations

import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._base import files, records, state
from ..._base.errors import KeylessError
from . import document, review
from .merge import MISSING, Ledger, lookup, merge
from .wanted import NOTHING, Wanted


def _decode(stored: records.Json) -> Ledger:
    """Its user can edit it."""
    ledger = Ledger(stored["values"], stored["items"], stored["containers"], stored["made_file"])
    if not (
        all(isinstance(record, dict) and "set" in record for record in ledger.values.values())
        and all(isinstance(items, list) for items in (*ledger.items.values(), ledger.containers))
        and all(isinstance(key, str) for key in ledger.containers)
    ):
        raise ValueError("an entry has the wrong form")
    return ledger


FORMAT = state.Format(lambda ledger: records.pick(ledger, "values", "items", "containers", "made_file"), _decode)


@dataclass(frozen=True)
class Observed:
    path: Path
    target: Path  # where `path` leads
    is_link: bool
    text: str | None
    ledger: Ledger


@dataclass(frozen=True)
class Plan:
    observed: Observed
    text: str | None
    ledger: Ledger
    diff: dict[str, str]
    warnings: list[str]

    @property
    def changed(self) -> bool:
        return (self.text, self.ledger) != (self.observed.text, self.observed.ledger)


def ledger_path(path: Path) -> Path:
    """Beside the link and not its target, to stay out of a dotfiles repository."""
    return path.with_name(f".{path.name}.keyless")


def observe(path: Path) -> Observed:
    target = Path(os.path.realpath(path))
    if path.is_symlink() and not target.exists():
        raise KeylessError(f"{path} is a link to {target}, which does not exist. Mend or remove the link.")
    for file in (target, ledger_path(path)):
        if file.exists() and not file.is_file():
            raise KeylessError(f"{file} is not a regular file. Move it away.")
    return Observed(
        path, target, path.is_symlink(), files.read_text(target), FORMAT.load(ledger_path(path)) or Ledger()
    )


def plan(observed: Observed, wanted: Wanted) -> Plan:
    try:
        before, style = document.parse(observed.text or "")
        after, ledger = merge(before, observed.ledger, wanted)
    except KeylessError as error:
        raise KeylessError(f"{observed.path} was left alone, because {error}. Mend it and run again.") from None
    text = observed.text if json.dumps(after) == json.dumps(before) else document.dump(after, style)
    if wanted == NOTHING:
        if not after and ledger.made_file and not observed.is_link:
            text = None
        ledger = Ledger()
    elif observed.text is None:
        ledger.made_file = True
    keys = {*wanted.values, *wanted.items, *observed.ledger.values, *observed.ledger.items}
    diff = files.diff(observed.path, _excerpt(before, keys), _excerpt(after, keys))
    warnings = [] if wanted == NOTHING else review.findings(after, wanted)
    return Plan(observed, text, ledger, diff, warnings)


def check_writable(change: Plan) -> None:
    """So that check mode fails where the real run would."""
    observed = change.observed
    directory = next(parent for parent in observed.path.parents if parent.exists())
    needed = [directory]
    if change.text != observed.text and observed.text is not None and not _is_replaceable(observed.target):
        needed.append(observed.target)
    for path in needed:
        if not _can_write(path):
            raise KeylessError(
                f"{observed.path} was left alone, because user ID {os.geteuid()} cannot write {path}. "
                "Managed settings need `become`; a user's settings must be writable by that user."
            )


def apply(change: Plan, *, private: bool) -> None:
    """A new file, and a new directory for it, are for their owner alone if `private`."""
    observed = change.observed
    if private and not observed.path.parent.exists():
        files.make_parents(observed.path.parent)
        observed.path.parent.mkdir(mode=0o700)
    if change.text != observed.text:
        _write_ledger(observed.path, observed.ledger.joined(change.ledger))
        if files.read_text(observed.target) != observed.text:
            _write_ledger(observed.path, observed.ledger)
            raise KeylessError(f"{observed.path} changed during this run and was left alone. Run again.")
        _write_settings(observed.target, change.text, 0o600 if private else 0o644)
    _write_ledger(observed.path, change.ledger)


def _write_settings(target: Path, text: str | None, new_mode: int) -> None:
    if text is None:
        target.unlink()
    elif not target.exists():
        files.write(files.Entry(target, text, new_mode, os.geteuid(), os.getegid()))
    elif _is_replaceable(target):
        status = target.stat()
        files.write(files.Entry(target, text, stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid))
    else:
        with target.open("r+b") as file:
            file.write(text.encode())
            file.truncate()


def _is_replaceable(target: Path) -> bool:
    """Whether a new file can take its place and keep its owner, its group and its other names."""
    status = target.stat()
    own = status.st_uid == os.geteuid() and status.st_gid in (os.getegid(), *os.getgroups())
    return (own or os.geteuid() == 0) and status.st_nlink == 1 and _can_write(target.parent)


def _can_write(path: Path) -> bool:
    return os.access(path, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _write_ledger(path: Path, ledger: Ledger) -> None:
    if ledger == Ledger():
        ledger_path(path).unlink(missing_ok=True)
    else:
        files.write(files.Entry(ledger_path(path), FORMAT.text(ledger), 0o644, os.geteuid(), os.getegid()))


def _excerpt(settings: dict[str, Any], keys: set[str]) -> str:
    """Only the keys that the module handles, because the rest of the file can hold API keys."""
    shown = {key: lookup(settings, key) for key in sorted(keys) if lookup(settings, key) is not MISSING}
    return json.dumps(shown, indent=2) + "\n"
