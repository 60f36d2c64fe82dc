"""What a sandbox has done since a snapshot, and what going back to it would lose."""

from __future__ import annotations

from dataclasses import dataclass
from typing import cast

from ..._base import system
from ..._base.errors import KeylessError
from ..backend import BASELINE, Change, Operations
from . import tree


@dataclass(frozen=True)
class Losses:
    snapshot: str
    changes: list[Change]
    newer_snapshots: list[str]
    #: On what could not be compared.
    notes: list[str]
    is_partial: bool


def operations() -> Operations:
    if system.NAME == "freebsd":
        from ..._backends.jail import operations as in_jails

        return cast(Operations, in_jails)
    from ..._backends.workstation import operations as on_a_workstation

    return cast(Operations, on_a_workstation)


def labels(host: Operations, name: str) -> list[str]:
    host.settings(name)
    return [snapshot.name for snapshot in host.snapshots.listing(name)]


def choose(host: Operations, name: str, label: str | None) -> str:
    """The newest, if none is named."""
    known = labels(host, name)
    if not known:
        raise KeylessError(f"{name} has no snapshot. Take one with `keyless snapshot {name}`.")
    if label is not None and label not in known:
        raise KeylessError(f"{name} has no snapshot {label!r}. There are: {', '.join(known)}.")
    return label or known[-1]


def since(host: Operations, name: str, label: str | None) -> Losses:
    label, known = choose(host, name, label), labels(host, name)
    trees, is_partial = host.snapshots.workspaces(name, label), False
    found = tree.compare(*trees, "workspace") if trees else []
    declared = host.settings(name).declared
    shared = [each["src"] for each in (declared["workspace"], *declared["mounts"]) if each["mode"] == "rw"]
    notes = [f"{path} is mounted rw, so no snapshot covers it." for path in shared]
    try:
        found += host.snapshots.other_changes(name, label)
    except KeylessError as error:
        # ZFS cannot compare a dataset that is full, and that is when a reset is needed most.
        notes.append(f"Only the workspace could be compared: {error}")
        is_partial = True
    return Losses(label, found, known[known.index(label) + 1 :], notes, is_partial)


def losses(host: Operations, name: str, label: str | None, refresh: bool) -> Losses:
    if refresh and label not in (None, BASELINE):
        raise KeylessError("A refresh starts anew from the source, so it takes no snapshot's name.")
    if refresh and host.settings(name).declared["workspace"]["mode"] != "clone":
        raise KeylessError(f"The workspace of {name} is no clone, so there is nothing to refresh.")
    return since(host, name, BASELINE if refresh else label)
