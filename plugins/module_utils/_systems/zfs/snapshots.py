"""Bring snapshots to a wanted state."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.locks import host_lock
from . import changes, datasets
from .datasets import Dataset
from .plan import Observed, Snapshot, Step, members, plan, snapshots_of


@dataclass(frozen=True)
class Outcome:
    steps: list[Step]
    before: Observed
    after: Observed


def converge(
    wanted: Sequence[Snapshot], *, dry_run: bool = False, jails: Callable[[], Mapping[str, str]] = dict
) -> Outcome:
    """`jails` gives the running jails by root path, so that none has its root rolled back or destroyed."""
    with host_lock(dry_run=dry_run):
        destructive = any(each.state == "rolled_back" or each.destroy_clones for each in wanted)
        before = observe(wanted, jails() if destructive else {})
        steps, after = plan(wanted, before)
        if not dry_run:
            for step in steps:
                _apply(step)
    return Outcome(steps, before, after)


def take(names: Sequence[str], label: str) -> None:
    """Of all these datasets at one moment."""
    with host_lock():
        run(["zfs", "snapshot", *(f"{name}@{datasets.check_label(label)}" for name in names)])


def destroy(snapshots: Sequence[str]) -> None:
    converge([Snapshot(each.dataset, each.snapshot, "absent") for each in map(Dataset, snapshots)])


def observe(wanted: Sequence[Snapshot], jails: Mapping[str, str]) -> Observed:
    rollbacks = [each for each in wanted if each.state == "rolled_back"]
    if rollbacks:
        # Until the pool syncs, `written` does not count recent writes.
        run(["zpool", "sync", *sorted({each.pool for each in rollbacks})])
    deep = {each.dataset for each in wanted if each.recursive}
    shallow = {each.dataset for each in wanted} | {each.clone.rpartition("/")[0] for each in wanted if each.clone}
    found = {**datasets.read(shallow - deep - {""}, recursive=False), **datasets.read(deep)}
    if any(each.destroy_clones for each in wanted):
        found.update(datasets.read(clone for each in found.values() for clone in each.clones))
    candidates = {member for each in rollbacks for member in members(each, found)}
    modified = frozenset(name for name in candidates if is_modified(found[name], found))
    return Observed(found, datasets.read_holds(found.values()), modified, jails)


def is_modified(dataset: Dataset, found: Mapping[str, Dataset]) -> bool:
    """Whether `dataset`, read after a `zpool sync`, differs from its newest snapshot."""
    snapshots = snapshots_of(dataset.name, found)
    if snapshots and not dataset.written:
        return False
    if not snapshots or not dataset.mounted:
        return True
    # Access times count as written, so the files have the last word.
    try:
        return bool(changes.since(snapshots[-1].name))
    except KeylessError:
        # A dataset that cannot be compared, such as a full one, must still roll back.
        return True


def describe(observed: Observed) -> list[dict[str, Any]]:
    snapshots = (each for each in observed.datasets.values() if each.is_snapshot)
    return [
        {
            "dataset": each.dataset,
            "name": each.snapshot,
            "created": each.creation,
            "used": each.used,
            "holds": sorted(observed.holds.get(each.name, ())),
            "clones": sorted(each.clones),
        }
        for each in sorted(snapshots, key=lambda each: (each.dataset, each.createtxg))
    ]


def summary(observed: Observed, rolled_back: Sequence[str]) -> str:
    """The state as lines for a diff."""
    lines = [f"{name}: changed since its snapshot" for name in sorted(observed.modified.intersection(rolled_back))]
    for each in describe(observed):
        notes = [f", held by {tag}" for tag in each["holds"]] + [f", cloned as {name}" for name in each["clones"]]
        lines.append(f"{each['dataset']}@{each['name']}{''.join(notes)}")
    return "".join(f"{line}\n" for line in lines)


def _apply(step: Step) -> None:
    if step[:2] == ("destroy", "-r"):
        datasets.destroy_tree(step[2])
    else:
        run(["zfs", *step])
