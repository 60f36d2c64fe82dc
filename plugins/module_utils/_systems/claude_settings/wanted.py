"""Declared hosts and paths as Claude Code's keys. It ignores a misplaced key without a word."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._base.errors import KeylessError

OPTIONS = ("hosts", "deny_hosts", "deny_read", "allow_read", "allow_write", "deny_write", "deny_env")

FAIL_CLOSED = {
    "sandbox.enabled": True,
    "sandbox.failIfUnavailable": True,
    "sandbox.allowUnsandboxedCommands": False,
    "sandbox.network.strictAllowlist": True,
    # The defaults, stated because any other value voids the rules for files.
    "sandbox.filesystem.disabled": False,
    "sandbox.limits": "all",
}
MANAGED_LOCKS = {
    "sandbox.allowManagedExcludedCommandsOnly": True,
    "sandbox.filesystem.allowManagedReadPathsOnly": True,
    "sandbox.network.allowManagedDomainsOnly": True,
    # The default, stated so that a user's own settings cannot turn it on.
    "sandbox.network.allowAllUnixSockets": False,
}
_LABEL = r"[a-z0-9_]([a-z0-9_-]*[a-z0-9_])?"


@dataclass(frozen=True)
class Wanted:
    """Both are keyed by the dotted path of a setting."""

    values: dict[str, Any]
    items: dict[str, list[Any]]


NOTHING = Wanted({}, {})


def from_options(options: Mapping[str, Any], *, managed: bool) -> Wanted:
    def checked(option: str) -> list[str]:
        check = _host if option.endswith("hosts") else _variable if option == "deny_env" else _path
        return list(dict.fromkeys(check(option, value) for value in options.get(option) or ()))

    hidden = checked("deny_read")
    read_only = list(dict.fromkeys([*checked("deny_write"), *hidden]))
    items: dict[str, list[Any]] = {
        "sandbox.network.allowedDomains": checked("hosts"),
        "sandbox.network.deniedDomains": checked("deny_hosts"),
        "sandbox.filesystem.denyRead": hidden,
        "sandbox.filesystem.allowRead": checked("allow_read"),
        "sandbox.filesystem.allowWrite": checked("allow_write"),
        "sandbox.filesystem.denyWrite": read_only,
        "sandbox.credentials.envVars": [{"name": name, "mode": "deny"} for name in checked("deny_env")],
        # The sandbox holds shell commands only. These rules hold Claude Code's own file tools.
        "permissions.deny": [*(_rule("Read", p) for p in hidden), *(_rule("Edit", p) for p in read_only)],
    }
    return Wanted({**FAIL_CLOSED, **(MANAGED_LOCKS if managed else {})}, {k: v for k, v in items.items() if v})


def _rule(tool: str, path: str) -> str:
    # In a permission rule one slash means the settings file's directory, and two mean the root.
    pattern = path.rstrip("/") + "/**" if path in ("/", "~") else path
    return f"{tool}(/{pattern})" if pattern.startswith("/") else f"{tool}({pattern})"


def _host(option: str, value: object) -> str:
    text = str(value).strip().lower()
    match = re.fullmatch(r"(\[[0-9a-f:.]+\]|[^:]+?)\.?(:[1-9][0-9]{0,4})?", text)
    if not isinstance(value, str) or not match or not _is_host(match[1]) or int((match[2] or ":1")[1:]) > 65535:
        raise KeylessError(
            f"{option}: {value!r} is not a host. Write example.org, *.example.org or an address, each with an optional "
            ":PORT. A URL, a preset, a range and a wildcard as wide as *.org are not taken."
        )
    return match[1] + (match[2] or "")


def _is_host(host: str) -> bool:
    if not re.fullmatch(r"\[.*\]|[0-9.]+", host):
        return host == "localhost" or bool(re.fullmatch(rf"(\*\.)?{_LABEL}(\.{_LABEL})+", host))
    try:
        return ipaddress.ip_address(host.strip("[]")).version == (6 if host[0] == "[" else 4)
    except ValueError:
        return False


def _path(option: str, value: object) -> str:
    if not isinstance(value, str) or not (value == "~" or value.startswith(("/", "~/"))):
        raise KeylessError(f"{option}: {value!r} is not an absolute path. Begin it with / or ~/.")
    parts = [part for part in value.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise KeylessError(f"{option}: {value!r} contains `..`. Write it without.")
    path = ("/" if value[0] == "/" else "") + "/".join(parts)
    if re.search(r"[\x00-\x1f\x7f*?\[\]\\]|\s$", path):
        raise KeylessError(
            f"{option}: Claude Code would not take {value!r} literally: it has a control character, a final space, "
            "or one of * ? [ ] \\. Name a directory above it."
        )
    return path


def _variable(option: str, value: object) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", value):
        # Not quoted: it may be NAME=secret.
        raise KeylessError(f"{option} takes the names of environment variables: letters, digits and underscores.")
    return value
