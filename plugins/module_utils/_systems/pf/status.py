"""Whether an anchor is in force as it is stored."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import kernel, reach, store
from .kernel import Firewall, Ruleset
from .store import Stored


class Observed(NamedTuple):
    stored: Stored | None
    live: Ruleset

    @property
    def exists(self) -> bool:
        return self.stored is not None or self.live != Ruleset()

    @property
    def drifted(self) -> bool:
        """Whether the kernel and the stored file disagree."""
        return self.stored is not None and self.stored.loaded != self.live

    def holds(self, text: str) -> bool:
        return self.stored is not None and self.stored.text == text and not self.drifted


def observe(name: str, firewall: Firewall) -> Observed:
    stored = store.read(name)
    if stored is None:
        tables = kernel.table_names(name) if name in firewall.anchors else []
        return Observed(None, kernel.read_anchor(firewall, name, tables, translates=True))
    translates = stored.loaded is None or bool(stored.loaded.translation)
    return Observed(stored, kernel.read_anchor(firewall, name, stored.tables, translates=translates))


def lapses(name: str, firewall: Firewall) -> list[str]:
    """Why the anchor is not in force as stored; empty if it is. It takes no lock, so a start check can call it."""
    return list(describe(name, firewall)["problems"])


def describe(name: str, firewall: Firewall) -> dict[str, Any]:
    observed = observe(name, firewall)
    reached = reach.analyse(firewall, name, observed.live)
    problems = list(reached.problems)
    if observed.stored is None:
        problems.append(f"no rules are stored for {name}")
    elif observed.drifted:
        problems.append(f"the rules loaded in {name} are not those of {store.file_path(name)}")
    return {
        "exists": observed.exists,
        "stored": observed.stored is not None,
        "owner": observed.stored.owner if observed.stored else None,
        "drifted": observed.drifted,
        "rules": list(observed.live.rules),
        "tables": {table: list(entries) for table, entries in observed.live.tables.items()},
        "reached": reached.reached,
        "in_force": not problems,
        "problems": problems,
        "bypasses": list(reached.bypasses),
    }
