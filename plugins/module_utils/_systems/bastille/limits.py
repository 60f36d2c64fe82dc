"""A jail's rctl limits."""

from __future__ import annotations

import re
from collections.abc import Mapping

from ..._base.errors import KeylessError
from ..._base.sizes import parse_size

_THROTTLED = ("readbps", "writebps", "readiops", "writeiops")
RESOURCES = (
    *("memoryuse", "vmemoryuse", "memorylocked", "swapuse", "datasize", "stacksize", "coredumpsize"),
    *("maxproc", "nthr", "openfiles", "pseudoterminals", "pcpu"),
    *("msgqqueued", "msgqsize", "nmsgq", "nsem", "nsemop", "nshm", "shmsize"),
    *_THROTTLED,
)
_RULE = re.compile(r"jail:([^:]+):([a-z]+):(deny|throttle)=([0-9]+[kmgtp]?b?)(?:/jail)?", re.IGNORECASE)


def parse(options: Mapping[str, object]) -> dict[str, int]:
    for resource in (each for each in options if each not in RESOURCES):
        raise KeylessError(f"limits: rctl cannot enforce {resource!r} on a jail. Use {', '.join(RESOURCES)}.")
    return {resource: parse_size(amount, f"limits.{resource}") for resource, amount in options.items()}


def rule(name: str, resource: str, amount: int) -> str:
    return f"jail:{name}:{resource}:{'throttle' if resource in _THROTTLED else 'deny'}={amount}/jail"


def rules(name: str, limits: Mapping[str, int]) -> list[str]:
    return [rule(name, resource, limits[resource]) for resource in sorted(limits)]


def parse_rules(text: str) -> dict[str, dict[str, int]]:
    """The limits of each jail in an rctl.conf or in the output of rctl. Rules of other kinds are left out."""
    found: dict[str, dict[str, int]] = {}
    for line in text.splitlines():
        match = _RULE.fullmatch(line.strip())
        if match:
            found.setdefault(match[1], {})[match[2]] = parse_size(match[4], line)
    return found


def parse_usage(text: str) -> dict[str, int]:
    return {resource: int(amount) for resource, _unused, amount in (line.partition("=") for line in text.split())}


def with_limits(text: str, name: str, limits: Mapping[str, int]) -> str:
    """An rctl.conf with exactly these limits. Rules of other kinds stay."""
    others = [line for line in text.splitlines() if line.strip() and not _RULE.fullmatch(line.strip())]
    return "".join(f"{line}\n" for line in (*others, *rules(name, limits)))
