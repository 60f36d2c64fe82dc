"""What Linux and a Mac have in common: a sandbox lasts for one command, and its files are plain directories.

What `keyless run` does not need is imported late.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..._gate import store as gate_store
from ..._sandbox.backend import Reset, Snapshots, Usage, Warn
from ..._sandbox.launch import names_in
from . import disks, sessions, store

if TYPE_CHECKING:
    from ..._sandbox.work import Work


class Workstation:
    lives_on = False
    settings = store.SETTINGS

    @property
    def snapshots(self) -> Snapshots:
        from . import snapshots

        return snapshots

    def work(self, name: str) -> Work:
        from . import work

        return work.of(name)

    def memory_used(self, name: str) -> int:
        return sum(sessions.resident(name).values())

    def usage(self, name: str) -> Usage:
        roster, running = gate_store.load_roster(), bool(sessions.running(name))
        address = f"127.0.0.1:{roster.ports_of(name)[0]}" if name in roster.callers else ""
        return Usage(running, address, disks.used(name), self.memory_used(name) if running else 0)

    def with_files(self) -> list[str]:
        return names_in(store.WORK)

    def gap_in_the_log(self) -> str:
        return ""

    def halt(self, name: str) -> None:
        sessions.end(name)

    def settle(self, name: str) -> None:
        """A launcher does that itself, in `sessions.begun`."""

    def resume(self, name: str) -> None:
        """Nothing runs here until the next `keyless run`."""

    def reset(self, name: str, label: str, refresh: bool, warn: Warn) -> None:
        from . import work

        work.reset(self.settings.find(name), label, refresh, warn)

    def finish_reset(self, name: str, reset: Reset, warn: Warn) -> None:
        from . import work

        work.go_back(self.settings.find(name), reset)
