"""What a profile is to allow, checked and normalised."""

from __future__ import annotations

import difflib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ..._base.errors import KeylessError, prefixed
from . import baseline, syntax

PATH_OPTIONS = ("read", "write", "scratch", "deny_read", "deny_write", "unix_sockets")
LIST_OPTIONS = (*PATH_OPTIONS, "connect", "listen", "mach_services", "allow", "unprotect")
_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclass(frozen=True)
class Policy:
    """Made by `parse`. The fields are the options of seatbelt_profile; paths are absolute but not yet resolved."""

    read: tuple[str, ...]
    write: tuple[str, ...]
    scratch: tuple[str, ...]
    deny_read: tuple[str, ...]
    deny_write: tuple[str, ...]
    unix_sockets: tuple[str, ...]
    connect: tuple[int, ...]
    listen: tuple[int, ...]
    mach_services: tuple[str, ...]
    allow: tuple[str, ...]
    unprotect: tuple[str, ...]
    home: str | None
    tag: str


def parse(options: Mapping[str, Any], tag: str = "keyless") -> Policy:
    """`tag` labels the profile's denials in the system log."""
    for name, value in options.items():
        _choice("The option", name, (*LIST_OPTIONS, "home"))
        if name != "home" and value is not None and not isinstance(value, (list, tuple)):
            raise KeylessError(f"{name} must be a list.")
    home = _path("home", options["home"], None) if options.get("home") else None
    fields: dict[str, Any] = {
        name: tuple(sorted({_item(name, item, home) for item in options.get(name) or ()})) for name in LIST_OPTIONS
    }
    return Policy(**fields, home=home, tag=tag)


def _item(option: str, value: object, home: str | None) -> Any:
    if option in PATH_OPTIONS:
        return _path(option, value, home)
    if option in ("connect", "listen"):
        return _port(option, value)
    if option == "allow":
        return _choice("allow:", value, baseline.FEATURES)
    if option == "unprotect":
        return _choice("unprotect:", str(value).removeprefix("~/").rstrip("/"), baseline.PROTECTED)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._@-]*", str(value)):
        raise KeylessError(f"mach_services: {value!r} is not the whole name of one service.")
    return str(value)


def _choice(label: str, value: object, choices: Collection[str]) -> str:
    if isinstance(value, str) and value in choices:
        return value
    near = difflib.get_close_matches(str(value), choices, 1)
    remedy = f"Did you mean {near[0]}?" if near else f"The choices are {', '.join(sorted(choices))}."
    raise KeylessError(f"{label} {value!r} is unknown. {remedy}")


def _path(option: str, value: object, home: str | None) -> str:
    if not isinstance(value, str) or not (value == "~" or value.startswith(("/", "~/"))):
        raise KeylessError(f"{option}: {value!r} is not an absolute path. Begin it with / or ~/.")
    if value.startswith("~"):
        if home is None:
            raise KeylessError(f"{option}: it is not clear whose home {value!r} means. Set `home`, or write it out.")
        value = home + value[1:]
    parts = [part for part in value.split("/") if part not in ("", ".")]
    if ".." in parts:
        raise KeylessError(f"{option}: {value!r} contains `..`, which Seatbelt does not follow. Write it without.")
    if "*" in value:
        raise KeylessError(f"{option}: {value!r} looks like a pattern. Name a file, or a directory for its whole tree.")
    with prefixed(f"{option}:"):
        syntax.string(value)
    return "/" + "/".join(parts)


def _port(option: str, value: object) -> int:
    text = str(value).strip()
    host, colon, port = text.rpartition(":")
    if not colon and re.search(r"[A-Za-z]|\..*\.", text) and isinstance(value, str):
        host, port = text, ""
    if host and host.lower() not in _LOOPBACK:
        raise KeylessError(
            f"{option}: {value!r} is not a loopback port. Seatbelt can tell only this Mac from every other host, so "
            "a rule for one host would open that port on all of them. List the host under the sandbox's `egress` "
            "and give the gate's port here: the gate listens on loopback and forwards to listed hosts only."
        )
    if not re.fullmatch(r"[0-9]{1,5}", port) or not 0 < int(port) < 65536:
        raise KeylessError(
            f"{option}: {value!r} is not one port from 1 to 65535. Seatbelt has no ranges, "
            "and `*` would open every local service."
        )
    return int(port)
