"""A long-running program, and what a service manager must be able to do with one."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from ..._base import roots, system
from ..._base.commands import SYSTEM_PATH
from ..._base.files import Entry

HEADER = "# Written by keyless.sandbox. The next run replaces changes.\n"
# On a Mac, PostgreSQL does not start without a valid LC_ALL.
_LOCALE = {"LC_ALL": "en_US.UTF-8"} if system.NAME == "macos" else {"LANG": "C.UTF-8"}


@dataclass(frozen=True)
class Service:
    name: str
    command: Sequence[str] = ()
    user: str = "root"
    description: str = ""
    environment: Mapping[str, str] = field(default_factory=dict)
    watch: Sequence[Path] = ()
    stop_signal: str = "TERM"
    after: Sequence[str] = ()
    #: Whether systemd hides the homes and /tmp from it, and keeps it from new privileges.
    is_hardened: bool = True
    #: Whether it goes on when the kernel kills one of its children for memory. systemd would stop them all.
    outlasts_its_children: bool = False

    @property
    def script(self) -> Path:
        return roots.CONFIG / "services" / f"{self.name}.sh"

    def script_entry(self) -> Entry:
        """Each manager quotes in its own way. All run this script, so that only the shell's way is needed."""
        environment = {"PATH": SYSTEM_PATH, **_LOCALE, **self.environment}
        words = ["env", "-i", *(f"{name}={value}" for name, value in sorted(environment.items())), *self.command]
        return Entry(self.script, f"#!/bin/sh\n{HEADER}cd /\nexec {shlex.join(words)}\n", 0o755)


class Manager(Protocol):
    def definition(self, service: Service) -> Entry: ...

    def pid(self, service: Service) -> int | None: ...

    def is_enabled(self, service: Service) -> bool:
        return True

    def restart(self, service: Service) -> None:
        """Load the definition, enable it, and start the program anew."""

    def remove(self, service: Service) -> None:
        """Stop the program and delete the definition."""

    def log_hint(self, service: Service) -> str:
        return str(roots.LOGS / f"{service.name}.log")
