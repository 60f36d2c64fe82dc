"""Decide what each alias needs. Nothing here talks to the proxy."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from .keys import DEFAULT_ROUTES, LIMITS, MARK, MARK_FORMAT, NO_MODELS, Key, by_alias
from .models import Models
from .wanted import SETTINGS, Wanted

_NEW_KEY = dict.fromkeys(SETTINGS)
# Set by other tools. A successor without them would escape the limits of its team or owner.
_INHERITED = ("user_id", "team_id", "organization_id", "project_id", "budget_id", "permissions")


@dataclass(frozen=True)
class Plan:
    """One alias: the keys under it, the one that stays (None if it must be made), and its settings to be."""

    wanted: Wanted
    found: Sequence[Key] = ()
    kept: Key | None = None
    after: Mapping[str, Any] = field(default_factory=dict)
    default_routes: bool = False

    @property
    def source(self) -> Key | None:
        """The key whose settings stand where the task gives none."""
        return self.kept or _principal(self.found)

    @property
    def surplus(self) -> list[Key]:
        return [key for key in self.found if key is not self.kept]

    @property
    def action(self) -> str:
        if self.wanted.state == "absent":
            return "deleted" if self.found else "unchanged"
        if self.kept is None:
            return "rotated" if self.found else "created"
        if self.surplus:
            return "healed"
        return "updated" if self.update() else "unchanged"

    def stored(self) -> dict[str, Any]:
        """The settings as LiteLLM stores them."""
        duration = None if self.after["duration"] == "unknown" else self.after["duration"]
        mark = {"format": MARK_FORMAT, "duration": duration, "default_routes": self.default_routes}
        return {
            "key_alias": self.wanted.alias,
            "blocked": self.after["state"] == "blocked",
            "models": self.after["models"] or [NO_MODELS],
            "aliases": self.after["model_aliases"],
            **{name: self.after[name] for name in ("allowed_routes", *LIMITS)},
            "metadata": {**self.after["metadata"], MARK: mark},
        }

    def update(self) -> dict[str, Any]:
        """Only the fields that differ: sending a duration of either kind restarts its clock."""
        if self.kept is None:
            return {}
        before, stored = self.kept.settings(), self.stored()
        current = {**self.kept.row, "blocked": before["state"] == "blocked", "aliases": before["model_aliases"]}
        # Order and spelling do not matter in these.
        current.update(
            {name: stored[name] for name in ("models", "allowed_routes") if before[name] == self.after[name]}
        )
        changes = {name: value for name, value in stored.items() if current.get(name) != value}
        if before["duration"] != self.after["duration"]:
            changes["duration"] = self.after["duration"]
        return changes

    def creation(self, now: datetime) -> dict[str, Any]:
        """The body for /key/generate, but for the secret."""
        source, duration = self.source, self.after["duration"]
        expires = source.time("expires") if source else None
        if duration == "unknown" and expires:
            duration = f"{max(1, math.ceil((expires - now).total_seconds()))}s"
        inherited = {name: source.row[name] for name in _INHERITED if source and source.row.get(name)}
        return {**inherited, **self.stored(), "duration": duration}

    def handover(self, now: datetime) -> dict[str, Any]:
        """The one write that gives the staying key all the spend, with a receipt so that a rerun adds none twice."""
        shares = spend_shares(self.found, now)
        body = self.update() if self.kept else self.creation(now)
        body.pop("key_alias", None)
        metadata = self.stored()["metadata"]
        metadata[MARK].update(
            successor_of=self.wanted.alias, carried={key.identity: shares[key.identity] for key in self.surplus}
        )
        return {**body, "metadata": metadata, "spend": sum(shares.values())}

    def diff(self) -> dict[str, Any]:
        before = {**self.source.settings(), "copies": len(self.found)} if self.source else {}
        after = {**self.after, "copies": 1} if self.after else {}
        if self.action == "rotated":
            before["secret"], after["secret"] = "the old one", "a new one"
        header = f"LiteLLM key {self.wanted.alias}"
        return {"before_header": header, "after_header": header, "before": before, "after": after}


def spend_shares(keys: Sequence[Key], now: datetime) -> dict[str, float]:
    """What each key has spent in the current budget period, less what it took over from another of these keys."""
    recorded = {}
    for key in keys:
        # LiteLLM zeroes the spend some minutes after the period ends.
        period_end = key.time("budget_reset_at") if key.row.get("budget_duration") else None
        recorded[key.identity] = 0.0 if period_end and period_end <= now else key.row.get("spend") or 0.0
    shares = {}
    for key in keys:
        carried = sum(min(amount, recorded.get(other, 0.0)) for other, amount in key.mark.get("carried", {}).items())
        shares[key.identity] = max(0.0, recorded[key.identity] - carried)
    return shares


def spend_left_behind(alias: str, deleted: Sequence[Key], now: datetime) -> float:
    """What the last deleted key of this alias had spent in a period that still runs. It held its forerunners' too."""
    ours = [key for key in deleted if key.alias == alias and key.mark and key.row.get("deleted_at")]
    last = max((key.row["deleted_at"] for key in ours), default=None)
    return sum(spend_shares([key for key in ours if key.row["deleted_at"] == last], now).values())


def _principal(keys: Sequence[Key]) -> Key | None:
    """The latest successor of an unfinished rotation, or else the oldest key."""
    successors = [key for key in keys if key.mark.get("successor_of")]
    return successors[-1] if successors else next(iter(keys), None)


def plan_alias(wanted: Wanted, found: Sequence[Key]) -> Plan:
    for key in found:
        key.check_format()
    if wanted.state == "absent":
        return Plan(wanted, found)
    kept = next((key for key in found if key.hash == wanted.hash), None) if wanted.secret else _principal(found)
    source = kept or _principal(found)
    after = {**(source.settings() if source else _NEW_KEY), **wanted.settings, "state": wanted.state, "managed": True}
    after.update(
        models=after["models"] or [], metadata=after["metadata"] or {}, model_aliases=after["model_aliases"] or {}
    )
    had_default_routes = source and source.mark.get("default_routes") and "allowed_routes" not in wanted.settings
    default_routes = bool(had_default_routes or not after["allowed_routes"])
    if default_routes:
        after["allowed_routes"] = DEFAULT_ROUTES
    return Plan(wanted, found, kept, after, default_routes)


def plan(wanted: Sequence[Wanted], keys: Sequence[Key], purge_prefix: str | None = None) -> list[Plan]:
    groups = by_alias(keys)
    plans = [plan_alias(want, groups.pop(want.alias, [])) for want in wanted]
    for alias, found in sorted(groups.items()):
        ours = [key for key in found if key.mark]
        if purge_prefix and alias.startswith(purge_prefix) and ours:
            plans.append(plan_alias(Wanted(alias, "absent"), ours))
    return plans


def problems(plans: Sequence[Plan], keys: Sequence[Key], models: Models) -> list[str]:
    """Why these plans must not be applied."""
    doomed = {key.hash for each in plans if each.action == "deleted" for key in each.found}
    holders = {key.hash: key for key in keys if key.hash not in doomed}
    found: list[str] = []
    for each in plans:
        wanted, reasons = each.wanted, []
        if wanted.state != "absent" and each.kept is None:
            if wanted.hash is None:
                reasons.append("No such key exists. To create it, give key_file (where to store a new secret) or key.")
            elif wanted.hash in holders:
                # LiteLLM would answer 200 and store nothing.
                owner = holders[wanted.hash].alias or "(no alias)"
                reasons.append(f"Its secret already belongs to the key {owner!r}. Delete that, or use another secret.")
        # Nothing about models may stand in the way of blocking a key.
        if wanted.state == "present":
            listed = "models" in wanted.settings
            reasons += models.problems(each.after["models"], listed=listed, budget=each.after["max_budget"])
        found += (f"{wanted.alias!r}: {reason}" for reason in reasons)
    return found
