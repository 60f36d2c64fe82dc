"""What the gate is to be. The host keeps it, so that `keyless` can apply and explain it without a playbook."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from .._base import files
from .._base.errors import KeylessError
from . import store
from .squid_config import Upstream

#: Its key file holds the password of Squid's reports. No sandbox can have this name.
MANAGER = "_manager"
_FILE = store.STATE / "wanted.json"
_FORMAT = 1
_KEPT = ("name", "state", "egress", "presets", "models", "budget")


@dataclass(frozen=True)
class Jails:
    """On a jail host: the gate's address, each caller's, and the callers that are no sandboxes, with their lists."""

    gate: str
    addresses: Mapping[str, str]
    others: Mapping[str, Sequence[Sequence[Any]]]


@dataclass(frozen=True)
class Wanted:
    sandboxes: Sequence[Mapping[str, Any]]
    upstream: Upstream | None
    alias_prefix: str
    base_port: int
    rotate: Sequence[str]
    dns_servers: Sequence[str]
    log_megabytes: int
    logs_kept: int
    jails: Jails | None = None

    @property
    def aliases(self) -> dict[str, str]:
        """A stopped sandbox keeps its key, blocked, and with it its spend."""
        names = [sandbox["name"] for sandbox in self.sandboxes if sandbox["state"] != "absent" and self.upstream]
        return {MANAGER: "", **{name: self.alias_prefix + name for name in names}}

    @property
    def names(self) -> list[str]:
        return sorted(sandbox["name"] for sandbox in self.sandboxes if sandbox["state"] != "absent")

    def sandbox(self, name: str) -> Mapping[str, Any]:
        for sandbox in self.sandboxes:
            if sandbox["name"] == name and sandbox["state"] != "absent":
                return sandbox
        raise KeylessError(f"The gate does not know {name}. Run site.yml, or the role gate.")

    def entry(self) -> files.Entry:
        sandboxes = [{field: sandbox.get(field) for field in _KEPT} for sandbox in map(self.sandbox, self.names)]
        state = {**asdict(replace(self, sandboxes=sandboxes)), "rotate": []}
        return files.Entry(_FILE, files.dump_state(state, _FORMAT), 0o600, secret=True)


def load() -> Wanted:
    state = files.load_state(_FILE, _FORMAT)
    if state is None:
        raise KeylessError("The gate is not set up on this host. Run site.yml, or the role gate.")
    upstream, jails = state.pop("upstream"), state.pop("jails")
    return Wanted(**state, upstream=upstream and Upstream(**upstream), jails=jails and Jails(**jails))
