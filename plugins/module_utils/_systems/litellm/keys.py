"""A virtual key as the proxy stores it, and the mark that this collection keeps in its metadata."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

from ..._base.errors import KeylessError

MARK = "keyless_managed"
MARK_FORMAT = 1
# To LiteLLM an empty list means every model, so "none" is stored as a name that no model has.
NO_MODELS = "no-default-models"
ALL_MODELS = "all-proxy-models"
DEFAULT_ROUTES = ["/v1/chat/completions", "/v1/messages", "/v1/models", "/v1/responses", "/v1beta/models/*"]
LIMITS = ("max_budget", "budget_duration", "rpm_limit", "tpm_limit", "max_parallel_requests")


def hash_secret(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


@dataclass(frozen=True)
class Key:
    row: Mapping[str, Any]

    @property
    def hash(self) -> str:
        return str(self.row["token"])

    @property
    def identity(self) -> str:
        """Unlike the hash, this differs when a deleted secret is created again."""
        return f"{self.hash[:16]}@{self.row.get('created_at')}"

    @property
    def mark(self) -> Mapping[str, Any]:
        mark = (self.row.get("metadata") or {}).get(MARK)
        return mark if isinstance(mark, dict) else {}

    @property
    def alias(self) -> str | None:
        """Aliases are unique, so a successor holds its alias in the mark until the old key is gone."""
        return self.row.get("key_alias") or self.mark.get("successor_of")

    def check_format(self) -> None:
        if self.mark and self.mark.get("format") != MARK_FORMAT:
            raise KeylessError(
                f"The key {self.alias!r} is marked with format {self.mark.get('format')}, "
                f"and this release reads {MARK_FORMAT}. Upgrade the collection."
            )

    def time(self, field: str) -> datetime | None:
        if not self.row.get(field):
            return None
        moment = datetime.fromisoformat(self.row[field].replace("Z", "+00:00"))
        return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)

    def settings(self) -> dict[str, Any]:
        """The key in the terms of the module's options."""
        return {
            "state": "blocked" if self.row.get("blocked") else "present",
            "models": sorted(set(self.row.get("models") or [ALL_MODELS]) - {NO_MODELS}),
            "model_aliases": dict(self.row.get("aliases") or {}),
            "allowed_routes": sorted(set(self.row.get("allowed_routes") or [])),
            **{name: self.row.get(name) for name in LIMITS},
            "duration": (self.mark.get("duration") or "unknown") if self.row.get("expires") else None,
            "metadata": {name: value for name, value in (self.row.get("metadata") or {}).items() if name != MARK},
            "managed": bool(self.mark),
        }

    def facts(self, now: datetime) -> dict[str, Any]:
        times = {name: self.time(name) for name in ("created_at", "expires", "budget_reset_at")}
        return {
            "alias": self.alias,
            "key_hash": self.hash,
            **self.settings(),
            "spend": self.row.get("spend") or 0.0,
            "expired": bool(times["expires"] and times["expires"] <= now),
            **{name: moment.isoformat() if moment else None for name, moment in times.items()},
        }


def by_alias(keys: Iterable[Key]) -> dict[str, list[Key]]:
    """The keys under each alias, oldest first."""
    groups: dict[str, list[Key]] = {}
    for key in sorted(keys, key=lambda key: (key.row.get("created_at") or "", key.hash)):
        if key.alias:
            groups.setdefault(key.alias, []).append(key)
    return groups
