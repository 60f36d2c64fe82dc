"""What the kernel says of jails, limits and mounts."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING, NamedTuple

from ..._base.commands import find_program, run
from ..._base.errors import KeylessError
from . import limits

if TYPE_CHECKING:
    from .mounts import Mounted


class Running(NamedTuple):
    jid: int
    path: str


def parse_jails(text: str) -> dict[str, Running]:
    try:
        rows = json.loads(text)["jail-information"].get("jail", [])
        return {row["name"]: Running(int(row["jid"]), row["path"]) for row in rows}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise KeylessError(f"Unexpected output from jls: {text[:200]!r}") from error


def running() -> dict[str, Running]:
    return parse_jails(run(["jls", "--libxo", "json", "jid", "name", "path"]).stdout)


def running_by_path() -> dict[str, str]:
    """Empty on a system that has no jails."""
    return {jail.path: name for name, jail in running().items()} if find_program("jls") else {}


def is_dying(name: str) -> bool:
    """A stopped jail lingers, and can keep its root busy, until its last connections have timed out."""
    return f"{name} true" in run(["jls", "-d", "name", "dying"]).stdout.splitlines()


def mounted() -> list[Mounted]:
    from .mounts import parse_table

    return parse_table(run(["mount", "-p"]).stdout)


def interfaces() -> frozenset[str]:
    return frozenset(run(["ifconfig", "-l"]).stdout.split())


def live_limits() -> dict[str, dict[str, int]] | None:
    """The limits in force, by jail. None if the kernel does no resource accounting."""
    listing = run(["rctl"], check=False)
    if listing.returncode != 0 and "RACCT/RCTL" not in listing.stderr:
        raise KeylessError(f"The limits cannot be read: {listing.stderr.strip()}")
    return limits.parse_rules(listing.stdout) if listing.returncode == 0 else None


def usage(name: str) -> dict[str, int]:
    return limits.parse_usage(run(["rctl", "-u", f"jail:{name}"]).stdout)
