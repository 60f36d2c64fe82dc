"""A wanted jail. Whatever is None stays as it is."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..._base.errors import KeylessError, prefixed
from ..._base.ownership import parse_owner
from ..._base.sizes import parse_size
from ..zfs.datasets import check_label
from . import limits, mounts, network
from .mounts import Mount
from .network import Network

SMALLEST_QUOTA = 32 << 20
# Bastille's own commands take these for something other than a jail.
_MISLEADING = re.compile(
    r"convert|help|on|off|boot|depend|priority|state|type|import|export"
    r"|(jail|ip|path|port|release|template|snapshot|limit|log|backup|container)s?"
    r"|.*-(release|current|stable|rc[0-9]*|beta[0-9]*)",
    re.IGNORECASE,
)
_OWN_PARAMETERS = {
    **dict.fromkeys(network.KEYS, "network"),
    **dict.fromkeys(("name", "jid", "path"), "name"),
    **dict.fromkeys(("mount.fstab", "mount"), "mounts"),
}


@dataclass(frozen=True)
class TemplateUse:
    src: str
    args: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Jail:
    """The fields are the options of the bastille_jail module. `parse` checks and normalises them."""

    name: str
    state: str = "started"
    owner: str | None = None
    release: str | None = None
    type: str | None = None
    clone_from: str | None = None
    network: Network | None = None
    run_rc: bool | None = None
    parameters: Mapping[str, tuple[str, ...]] | None = None
    start_checks: Sequence[Sequence[str]] | None = None
    limits: Mapping[str, int] | None = None
    quota: int | None = None
    mounts: tuple[Mount, ...] | None = None
    tags: Sequence[str] | None = None
    boot: bool | None = None
    priority: int | None = None
    packages: Sequence[str] = ()
    templates: Sequence[TemplateUse] = ()
    provision_environment: Mapping[str, str] = field(default_factory=dict)
    provision_timeout: int = 3600
    allow_restart: bool = False
    recreate: bool = False
    force: bool = False
    #: No option. It does in this process what `start_checks` do, and so saves starting their programs.
    own_check: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        check_name(self.name)


def check_name(name: str) -> str:
    if name.lower() == "all":
        raise KeylessError(f"{name!r} cannot name a jail: to Bastille it means every jail.")
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,62}", name) or name.isdigit():
        raise KeylessError(
            f"{name!r} is not a jail name. Use at most 63 letters, digits, hyphens and underscores, "
            "with a letter or digit first, and not digits alone."
        )
    return name


def check_new_name(name: str) -> None:
    if _MISLEADING.fullmatch(name):
        raise KeylessError("Bastille's commands mistake this name for a keyword or a release. Choose another.")


def parse(options: Mapping[str, Any]) -> Jail:
    given = {key: value for key, value in options.items() if value is not None}
    if "name" not in given:
        raise KeylessError("Every jail needs a name.")
    check_name(given["name"])
    parsers: dict[str, Any] = {
        "owner": parse_owner,
        "release": lambda text: _matching(r"[A-Za-z0-9][\w.-]*", [text], "release")[0],
        "clone_from": _parse_clone_from,
        "network": network.parse,
        "parameters": parse_parameters,
        "start_checks": lambda commands: tuple(map(_parse_check, commands)),
        "limits": limits.parse,
        "quota": _parse_quota,
        "mounts": mounts.parse,
        "tags": parse_tags,
        "packages": parse_packages,
        "templates": lambda uses: tuple(TemplateUse(each["src"], _variables(each.get("args") or {})) for each in uses),
        "provision_environment": _variables,
    }
    with prefixed(f"Jail {given['name']}:"):
        if "clone_from" in given and ("release" in given or "type" in given):
            raise KeylessError("A clone has the release and type of its source, so leave those out.")
        if given.get("priority", 0) < 0 or given.get("provision_timeout", 1) < 1:
            raise KeylessError("priority must be 0 or more, and provision_timeout 1 or more.")
        return Jail(**{key: parsers[key](value) if key in parsers else value for key, value in given.items()})


def parse_tags(tags: Iterable[str]) -> list[str]:
    return sorted(set(_matching(r"\w[\w.:=-]*", tags, "tag")))


def parse_packages(names: Iterable[str]) -> list[str]:
    return sorted(set(_matching(r"\w[\w.+,/-]*", names, "package name")))


def parse_parameters(options: Mapping[str, Any]) -> dict[str, tuple[str, ...]]:
    parsed = {}
    for key, value in options.items():
        _matching(r"[a-z][a-z0-9_.]*", [key], "jail parameter")
        if key in _OWN_PARAMETERS:
            raise KeylessError(f"parameters: {key} follows from the `{_OWN_PARAMETERS[key]}` option.")
        values = value if isinstance(value, (list, tuple)) else [value]
        if not values or not all(isinstance(each, (str, int)) for each in values):
            raise KeylessError(f"parameters: {key} must be a string, a number, a boolean or a list of those.")
        parsed[key] = tuple(_text(each) for each in values)
    if "devfs_ruleset" in parsed:
        _matching(r"[0-9]{1,5}", [" ".join(parsed["devfs_ruleset"])], "devfs ruleset")
    return parsed


def _text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _matching(pattern: str, texts: Iterable[str], what: str) -> list[str]:
    found = [str(text) for text in texts]
    for text in (text for text in found if not re.fullmatch(pattern, text, re.ASCII)):
        raise KeylessError(f"{text!r} is not a valid {what}.")
    return found


def _variables(options: Mapping[str, object]) -> dict[str, str]:
    names = _matching(r"[A-Za-z_]\w*", options, "variable name")
    return {name: "" if options[name] is None else _text(options[name]) for name in names}


def _parse_clone_from(text: str) -> str:
    source, separator, snapshot = text.partition("@")
    if not separator:
        raise KeylessError(f"clone_from must be JAIL@SNAPSHOT, not {text!r}.")
    return f"{check_name(source)}@{check_label(snapshot)}"


def _parse_check(argv: Sequence[object]) -> tuple[str, ...]:
    if not argv or not str(argv[0]).startswith("/"):
        raise KeylessError(f"start_checks: {argv!r} must be a list that begins with a program's absolute path.")
    return tuple(map(str, argv))


def _parse_quota(value: object) -> int:
    size = 0 if str(value).lower() == "none" else parse_size(value, "quota")
    if 0 < size < SMALLEST_QUOTA:
        raise KeylessError(f"quota: {value} is less than the smallest, {SMALLEST_QUOTA >> 20}M.")
    return size
