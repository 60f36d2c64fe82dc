"""The copies that this host has made. The gate takes them from here, so making one needs no controller."""

import contextlib
import os
import re
import secrets
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Optional

from .._base import files, locks, records, roots, state
from .._base.changes import Run
from .._base.errors import KeylessError
from .._model.sandbox import Access, State

DIRECTORY = roots.STATE / "copies"
#: For how long a claim that nobody follows up keeps its place.
CLAIM_SECONDS = 60
_NAME = re.compile(r"([a-z0-9][a-z0-9_-]{0,21})-[0-9]{1,9}")


@dataclass(frozen=True)
class Copy:
    name: str
    #: The declared sandbox whose policy and key it has.
    template: str
    #: The sandbox whose baseline it began with. None if it was filled from `source`.
    origin: Optional[str] = None
    #: What `keyless reset --refresh` copies. It stays when the template gets another.
    source: Optional[str] = None
    #: The uid as which `source` is read, where a user and not the inventory named it.
    reader: Optional[int] = None
    #: The dollars that it may spend in all, within its template's budget.
    cap: Optional[float] = None
    #: A task's copy keeps the setup that it began with. None follows the template.
    setup: Optional[tuple[str, ...]] = None
    #: Only a made one holds any work.
    stage: Literal["making", "made", "removing"] = "making"
    #: Under this secret the proxy counts what it spends. Unlike a name, no other host or later copy has it.
    meter: str = field(default_factory=lambda: secrets.token_hex(16), repr=False, compare=False)
    #: Whether anything of it has been made. Until then, files under its name would be another sandbox's.
    has_begun: bool = False
    #: Whether it goes without the template's setup and services, which are for another project.
    is_bare: bool = False

    @property
    def number(self) -> int:
        return int(self.name.rpartition("-")[2])

    @property
    def directory(self) -> Optional[str]:
        """The one for which `keyless here` made it."""
        return self.source if self.origin is None and self.setup is None else None


def _encode(copy: Copy) -> records.Json:
    stored = ("name", "template", "origin", "source", "reader", "cap", "setup", "stage", "meter")
    return records.pick(copy, *stored, "has_begun", "is_bare")


def _decode(stored: records.Json) -> Copy:
    """Strictly, since a default would lift a cap, read as root, or have a made copy deleted."""
    kinds = {"origin": (str,), "source": (str,), "reader": (int,), "cap": (int, float), "setup": (list,)}
    for key in (key for key in kinds if stored[key] is not None and type(stored[key]) not in kinds[key]):
        raise ValueError(f"its {key} cannot be read")
    if stored["stage"] not in ("making", "made", "removing"):
        raise ValueError("its stage is unknown")
    # It goes into the configuration that all sandboxes share.
    if not re.fullmatch("[0-9a-f]{32}", stored["meter"]):
        raise ValueError("its meter cannot be read")
    return records.from_json(Copy, stored)


FORMAT = state.Format(_encode, _decode)


def _path(name: str) -> Path:
    return DIRECTORY / f"{name}.json"


def has(name: str) -> bool:
    """Even if its entry is damaged."""
    return bool(_NAME.fullmatch(name)) and os.path.lexists(_path(name))


def names() -> list[str]:
    """Also of those whose entries are damaged."""
    return sorted(path.stem for path in DIRECTORY.glob("*.json") if _NAME.fullmatch(path.stem))


def template_of(name: str) -> str:
    """A declared sandbox is its own."""
    return name.rpartition("-")[0] if has(name) else name


def copies_of(template: str) -> list[str]:
    return [name for name in names() if name.rpartition("-")[0] == template]


def load(name: str) -> Optional[Copy]:
    try:
        copy = FORMAT.load(_path(name)) if has(name) else None
    except (KeylessError, OSError) as error:
        raise KeylessError(_damage(name, str(error.__cause__ or error))) from error
    if copy and (copy.name, copy.template) != (name, name.rpartition("-")[0]):
        raise KeylessError(_damage(name, "it describes another copy"))
    return copy


def _damage(name: str, cause: str) -> str:
    return (
        f"{_path(name)} is damaged ({cause}), so the copy {name} does not start. Its files are kept. "
        f"Restore that file and run site.yml, or delete the copy with `keyless rm {name}`."
    )


def every() -> tuple[Copy, ...]:
    """Oldest first. One whose entry is damaged is left out, which closes the gate to it and spares the others."""
    found = []
    for name in names():
        with contextlib.suppress(KeylessError):
            found.append(load(name))
    return tuple(sorted(filter(None, found), key=lambda each: (each.template, each.number)))


def damaged() -> dict[str, str]:
    """What to say about each that `every` leaves out."""
    found = {}
    for name in names():
        try:
            load(name)
        except KeylessError as error:
            found[name] = str(error)
    return found


def save(copy: Copy) -> None:
    files.write(FORMAT.entry(_path(copy.name), copy))


def forget(name: str) -> None:
    files.remove(_path(name))


def uninstall(run: Run, deleted: Collection[str]) -> None:
    """The entries of the others stay with their files, so that a later run knows them as copies."""
    run.remove(*(map(_path, deleted) if set(names()) - set(deleted) else [DIRECTORY]))


def renew_claim(name: str) -> None:
    os.utime(_path(name))


def is_abandoned(copy: Copy) -> bool:
    """Whether the command that was making or deleting it has died."""
    if copy.stage == "made" or locks.is_copy_locked(copy.name):
        return False
    if copy.stage == "removing" or copy.has_begun:
        return True
    with contextlib.suppress(FileNotFoundError):
        return abs(time.time() - _path(copy.name).stat().st_mtime) > CLAIM_SECONDS
    return True


def obstacle(name: str) -> str:
    """Why nothing may start in this copy. Empty for a whole one, and for a declared sandbox."""
    try:
        copy = load(name)
    except KeylessError as error:
        return str(error)
    if copy is None or copy.stage == "made" or locks.holds_copy_lock(name):
        return ""
    if is_abandoned(copy):
        return f"The copy {name} was left unfinished by a command that was interrupted. `keyless rm {name}` clears it."
    return f"The copy {name} is being {'made' if copy.stage == 'making' else 'deleted'}."


def state_of(copy: Copy, template: Access, copies: Sequence[Copy]) -> State:
    """When `copies` is lowered, the newest are stopped. A playbook never deletes one."""
    whole = (each for each in copies if each.template == copy.template and each.stage == "made")
    older = sum(each.number < copy.number for each in whole)
    return "present" if template.state == "present" and older < template.copies else "stopped"


def stopped_notice(name: str) -> str:
    """Empty for a declared sandbox."""
    template = template_of(name)
    return (
        f"{name} is stopped, because its template {template} is stopped or has more copies than it allows. "
        f"Change `state` or `copies` of {template} in the inventory, or delete an older copy, and run site.yml."
    ) * (template != name)


def kept_notice(name: str) -> str:
    """For one that has files and no settings. Empty for a declared sandbox."""
    template = template_of(name)
    return obstacle(name) or (
        f"The copy {name} is not set up, and its files are kept. To review them, run site.yml with its template "
        f"{template} listed as present or stopped. `keyless rm {name}` deletes them."
    ) * (template != name)
