"""Decide what to do to one anchor. Nothing here touches the host."""

from __future__ import annotations

from dataclasses import dataclass

from ..._base.errors import KeylessError
from ..._base.ownership import require_owner
from . import reach
from .kernel import Firewall, Ruleset
from .reach import Reach
from .spec import Anchor
from .status import Observed


@dataclass(frozen=True)
class Plan:
    wanted: Anchor
    observed: Observed
    #: "load", "remove" or None.
    action: str | None
    after: Ruleset
    kill: tuple[str, ...] = ()
    reach: Reach | None = None


def plan(wanted: Anchor, observed: Observed, firewall: Firewall, preview: Ruleset | None) -> Plan:
    """`preview` is pfctl's reading of the wanted text, or None if the anchor is current or to be removed."""
    if observed.exists:
        require_owner(f"The anchor {wanted.name}", observed.stored.owner if observed.stored else None, wanted.owner)
    kill = tuple(wanted.addresses_to_kill())
    if wanted.state == "absent":
        return Plan(wanted, observed, *(("remove", Ruleset(), kill) if observed.exists else (None, Ruleset(), ())))
    after = observed.live if preview is None else preview
    reached = reach.analyse(firewall, wanted.name, after)
    if wanted.require_reached and not reached.reached:
        raise KeylessError(f"The anchor {wanted.name} would have no effect: {'; '.join(reached.problems)}.")
    if preview is None:
        return Plan(wanted, observed, None, after, (), reached)
    # After drift or an interrupted run, nothing says which rules admitted the present connections.
    narrows = observed.drifted or not only_allows_more(observed.live, after)
    return Plan(wanted, observed, "load", after, kill if narrows else (), reached)


def only_allows_more(before: Ruleset, after: Ruleset) -> bool:
    """Whether `after` is `before` with nothing but further pass rules."""
    if (before.translation, before.tables) != (after.translation, after.tables):
        return False
    remaining = list(before.filter)
    for rule in after.filter:
        if remaining and rule == remaining[0]:
            remaining.pop(0)
        elif not rule.startswith("pass ") or " tag " in rule:
            return False
    return not remaining
