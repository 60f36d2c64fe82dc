"""Which back end enforces which field. docs/reference/declaration.md shows this table; a test keeps the two equal."""

from __future__ import annotations

from typing import Any

BACKENDS = {"srt": "srt on Linux", "jail": "a FreeBSD jail", "seatbelt": "Seatbelt on macOS"}
WORKSTATION_BACKENDS = ("srt", "seatbelt")
_ALL = tuple(BACKENDS)

ENFORCED_BY: dict[str, tuple[str, ...]] = {
    "name": _ALL,
    "state": _ALL,
    "discard": _ALL,
    "agent": _ALL,
    "toolchains": _ALL,
    "packages": _ALL,
    "workspace": _ALL,
    "mounts": _ALL,
    "mounts.dest": ("srt", "jail"),
    "egress": _ALL,
    "models": _ALL,
    "budget": _ALL,
    "rpm": _ALL,
    "provider_features": _ALL,
    "limits.memory": ("srt", "jail"),
    "limits.processes": ("srt", "jail"),
    "limits.open_files": _ALL,
    "limits.disk": ("jail",),
    "ports": ("jail", "seatbelt"),
    "network": ("jail",),
    "direct": ("jail",),
    "builds": ("jail",),
    "tls_trust": ("seatbelt",),
    "env": _ALL,
    "secrets": _ALL,
    "git": _ALL,
}
FIELDS = tuple(dict.fromkeys(path.partition(".")[0] for path in ENFORCED_BY))

# Squid listens on at most 128 ports: two for each sandbox and one for its own reports.
MAX_ON_A_WORKSTATION = 63
MAX_JAILS = 200
# In any state.
MAX_ENTRIES = 1000
# A workstation has no limit that its sandbox does not declare.
DEFAULT_JAIL_LIMITS = {"memory": 4 << 30, "processes": 512, "open_files": 16384, "disk": 20 << 30}


def unenforced(sandbox: dict[str, Any], backends: tuple[str, ...]) -> list[str]:
    """The fields that the sandbox sets and none of `backends` can enforce."""
    used = {
        "mounts.dest": any(mount["dest"] != mount["src"] for mount in sandbox["mounts"]),
        **{name: bool(sandbox[name]) for name in ("ports", "network", "direct", "builds", "tls_trust")},
        **{f"limits.{name}": value is not None for name, value in sandbox["limits"].items()},
    }
    return [path for path, is_set in used.items() if is_set and set(backends).isdisjoint(ENFORCED_BY[path])]
