"""What the operator's daily verbs need from a back end."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from .._base.errors import KeylessError

BASELINE = "baseline"


@dataclass(frozen=True)
class Snapshot:
    name: str
    #: Seconds since 1970.
    taken: int


@dataclass(frozen=True)
class Change:
    """`path` is the sandbox's own text, so it goes through `printable` before anyone sees it."""

    part: str
    change: str
    type: str
    path: str


@dataclass(frozen=True)
class Usage:
    running: bool
    address: str
    disk: int | None
    memory: int | None
    #: Why it does not run, if something other than the operator stopped it.
    lapse: str = ""
    #: The last time that a process was killed for want of memory: in words, and as data.
    memory_kill: tuple[str, dict[str, Any]] | None = None


@dataclass(frozen=True)
class Grant:
    """A tree that a sandbox sees."""

    inside: str
    writable: bool
    rule: str
    #: Where the operator has the same files.
    source: str | None = None
    #: Whether the host has other files under the same name.
    apart: bool = False


class Settings(Protocol):
    @property
    def state(self) -> str: ...

    @property
    def declared(self) -> Mapping[str, Any]: ...

    @property
    def secrets(self) -> Mapping[str, str]: ...


class Snapshots(Protocol):
    def listing(self, name: str) -> list[Snapshot]:
        """Oldest first."""

    def take(self, name: str, label: str) -> None: ...

    def delete(self, name: str, label: str) -> None: ...

    def workspaces(self, name: str, label: str) -> tuple[Path, Path] | None:
        """As it was and as it is. None unless it is a clone."""

    def other_changes(self, name: str, label: str) -> list[Change]:
        """In the home and, in a jail, the system."""


class Operations(Protocol):
    snapshots: Snapshots

    def names(self) -> list[str]: ...

    def settings(self, name: str) -> Settings: ...

    def usage(self, name: str) -> Usage: ...

    def grants(self, name: str) -> list[Grant]: ...

    def halt(self, name: str) -> None:
        """End every process, without waiting for a playbook's lock."""

    def settle(self, name: str) -> None:
        """End what began during `halt`."""

    def resume(self, name: str) -> None: ...

    def reset(self, name: str, label: str, refresh: bool, warn: Callable[[str], None]) -> None:
        """It destroys the newer snapshots. With `refresh`, the workspace is then copied anew."""


def check_label(label: str) -> str:
    # Lower case only, because APFS takes two spellings for one name.
    if not re.fullmatch(r"[a-z0-9][a-z0-9._-]{0,62}", label):
        raise KeylessError(f"{label!r} cannot name a snapshot. Take up to 63 lower-case letters, digits and . _ -")
    return label


def declared_grants(declared: Mapping[str, Any], workspace: str, in_place: bool = False) -> list[Grant]:
    """With `in_place`, a mount keeps its own path."""
    source, mode = declared["workspace"]["src"], declared["workspace"]["mode"]
    own = Grant(workspace, mode != "ro", f"workspace, mode {mode}", None if mode == "clone" else source)
    return [
        own,
        *(
            Grant(
                each["src" if in_place else "dest"], each["mode"] == "rw", f"mounts, mode {each['mode']}", each["src"]
            )
            for each in declared["mounts"]
        ),
    ]
