"""The copies that this host has made. The gate takes them from here, so making one needs no controller."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Optional

from .._base import files, records, roots, state
from .._model.sandbox import Access, State

DIRECTORY = roots.STATE / "copies"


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

    @property
    def number(self) -> int:
        return int(self.name.rpartition("-")[2])

    @property
    def directory(self) -> Optional[str]:
        """The one for which `keyless here` made it."""
        return self.source if self.origin is None and self.setup is None else None


def _encode(copy: Copy) -> records.Json:
    return records.pick(copy, "name", "template", "origin", "source", "reader", "cap", "setup", "stage", "meter")


FORMAT = state.Format(_encode, lambda stored: records.from_json(Copy, stored))


def _path(name: str) -> Path:
    return DIRECTORY / f"{name}.json"


def load(name: str) -> Optional[Copy]:
    return None if "/" in name else FORMAT.load(_path(name))


def every() -> tuple[Copy, ...]:
    """Oldest first."""
    found = filter(None, map(FORMAT.load, DIRECTORY.glob("[!.]*.json")))
    return tuple(sorted(found, key=lambda each: (each.template, each.number)))


def save(copy: Copy) -> None:
    files.write(FORMAT.entry(_path(copy.name), copy))


def forget(name: str) -> None:
    _path(name).unlink(missing_ok=True)


def template_of(name: str) -> str:
    """A declared sandbox is its own."""
    copy = load(name)
    return copy.template if copy else name


def state_of(copy: Copy, template: Access, copies: Sequence[Copy]) -> State:
    """When `copies` is lowered, the newest are stopped. A playbook never deletes one."""
    older = sum(each.template == copy.template and each.number < copy.number for each in copies)
    return "present" if template.state == "present" and older < template.copies else "stopped"
