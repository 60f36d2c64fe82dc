"""Bring pf anchors to a wanted state."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..._base import files
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.locks import host_lock
from . import kernel, store
from .kernel import Firewall, Ruleset
from .plan import Plan, plan
from .spec import Anchor
from .status import observe


@dataclass(frozen=True)
class Outcome:
    plans: list[Plan]
    wrote_rc_script: bool

    @property
    def changed(self) -> bool:
        return self.wrote_rc_script or any(each.action for each in self.plans)


def converge(wanted: Sequence[Anchor], *, purge_owner: str | None = None, dry_run: bool = False) -> Outcome:
    """All anchors are parsed before the first is loaded. Unlisted ones of `purge_owner` are removed."""
    listed = [each.name for each in wanted]
    for name in (name for name in listed if listed.count(name) > 1):
        raise KeylessError(f"The anchor {name} is listed twice.")
    with host_lock(dry_run=dry_run):
        firewall = kernel.read()
        unlisted = {name: store.read(name) for name in store.names() if name not in listed} if purge_owner else {}
        purged = [Anchor(name, state="absent") for name, old in unlisted.items() if old and old.owner == purge_owner]
        plans = [_plan(each, firewall) for each in (*wanted, *purged)]
        outdated = files.outdated([store.rc_script()] if any(each.state == "present" for each in wanted) else [])
        if not dry_run:
            files.write_all(outdated)
            _apply([each for each in plans if each.action])
    return Outcome(plans, bool(outdated))


def preview(wanted: Anchor) -> Ruleset:
    """Have pfctl parse the anchor without loading it."""
    text = wanted.text()
    result = run(["pfctl", "-o", "none", "-a", wanted.name, "-nvf", "-"], stdin=text, check=False)
    if result.returncode != 0:
        raise KeylessError(f"pf rejects the rules of {wanted.name}: {explain(result.stderr, wanted)}")
    return kernel.parse_preview(result.stdout)


def explain(complaints: str, wanted: Anchor) -> str:
    """pfctl's complaints, each with the line that it is about, numbered as the user wrote it."""
    lines, offset = wanted.text().split("\n"), len(wanted.preamble())
    explained = []
    for complaint in complaints.splitlines():
        found = re.fullmatch(r"stdin:([0-9]+): (.*)", complaint)
        if found and offset < int(found[1]) <= len(lines):
            complaint = f"line {int(found[1]) - offset}: {found[2]} in {lines[int(found[1]) - 1].strip()!r}"
        if "skipping duplicate table checks" not in complaint:
            explained.append(complaint)
    return "; ".join(explained)


def _plan(wanted: Anchor, firewall: Firewall) -> Plan:
    observed = observe(wanted.name, firewall)
    settled = wanted.state == "absent" or observed.holds(wanted.text())
    return plan(wanted, observed, firewall, None if settled else preview(wanted))


def _apply(plans: Sequence[Plan]) -> None:
    done: list[Plan] = []
    try:
        for each in plans:
            (_load if each.action == "load" else _empty)(each)
            for address in each.kill:
                kernel.kill_states(address)
            done.append(each)
    finally:
        # Receipts come last, so that the next run repeats whatever an interrupted one left undone.
        if done:
            firewall = kernel.read()
            for each in done:
                _confirm(each, firewall)


def _load(planned: Plan) -> None:
    name, stored = planned.wanted.name, planned.observed.stored
    store.write_text(name, planned.wanted.text())
    try:
        run(["pfctl", "-o", "none", "-a", name, "-f", str(store.file_path(name))])
    except KeylessError:
        store.write_text(name, stored.text if stored else None)
        raise
    # A persistent table outlives a load that no longer declares it.
    for table in sorted(planned.observed.live.tables.keys() - planned.after.tables.keys()):
        if f"table <{table}>" not in planned.wanted.text() and kernel.read_table(name, table) is not None:
            run(["pfctl", "-a", name, "-t", table, "-T", "kill"])


def _empty(planned: Plan) -> None:
    name = planned.wanted.name
    if planned.observed.live != Ruleset():
        run(["pfctl", "-a", name, "-F", "Tables"])
        run(["pfctl", "-a", name, "-f", "-"])


def _confirm(planned: Plan, firewall: Firewall) -> None:
    name, after = planned.wanted.name, planned.after
    live = kernel.read_anchor(firewall, name, after.tables, translates=bool(after.translation))
    if len(live.rules) != len(after.rules) or live.tables.keys() != after.tables.keys():
        raise KeylessError(f"pfctl succeeded, yet {name} does not hold what was asked. It holds:\n{live.text()}")
    if planned.action == "load":
        store.write_receipt(name, planned.wanted.text(), live)
    else:
        store.forget(name)
