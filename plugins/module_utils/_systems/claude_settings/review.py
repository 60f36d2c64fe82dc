"""Find the user's own settings that open more than was declared, or that close nothing where they stand."""

from __future__ import annotations

from typing import Any

from .merge import MISSING, lookup
from .wanted import Wanted

_OPENING = (
    "sandbox.allowAppleEvents",
    "sandbox.allowNestedUserNamespaces",
    "sandbox.allowNewRepositories",
    "sandbox.enableWeakerNestedSandbox",
    "sandbox.enableWeakerNetworkIsolation",
    "sandbox.excludedCommands",
    *(f"sandbox.filesystem.{name}" for name in ("allow", "allowRead", "allowWrite")),
    *(
        f"sandbox.network.{name}"
        for name in (
            *("allow", "allowAllUnixSockets", "allowLocalBinding", "allowMachLookup", "allowUnixSockets"),
            *("allowedDomains", "httpProxyPort", "socksProxyPort"),
        )
    ),
)
_SECTIONS = {
    "filesystem": ("allowManagedReadPathsOnly", "allowRead", "allowWrite", "denyRead", "denyWrite"),
    "network": ("allowManagedDomainsOnly", "allowedDomains", "deniedDomains", "strictAllowlist"),
}


def findings(settings: dict[str, Any], wanted: Wanted) -> list[str]:
    found = []
    for key in _OPENING:
        value = lookup(settings, key)
        if isinstance(value, list):
            value = [item for item in value if item not in wanted.items.get(key, [])]
        if value and value is not MISSING:
            found.append(f"`{key}` opens more than is declared. It was kept.")
    rules = lookup(settings, "permissions.allow")
    if isinstance(rules, list) and any(str(rule).startswith("WebFetch(domain:") for rule in rules):
        found.append("The WebFetch rules in `permissions.allow` open their hosts to commands too. They were kept.")
    for section, names in _SECTIONS.items():
        for name in names:
            if lookup(settings, f"sandbox.{name}") is not MISSING:
                found.append(f"`sandbox.{name}` does nothing there. It belongs in `sandbox.{section}`.")
    return found
