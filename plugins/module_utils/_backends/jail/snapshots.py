"""A jail's snapshots: its root and its `clone` workspace, taken by ZFS in one step."""

from __future__ import annotations

from pathlib import Path

from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.locks import host_lock
from ..._sandbox.backend import BASELINE, Change, Snapshot
from ..._systems.bastille import config as bastille
from ..._systems.zfs import changes, datasets
from ..._systems.zfs.datasets import Dataset
from . import launcher, store, work

# It tells ours from those of a backup program.
_PREFIX = "keyless-"


def _zfs_name(label: str) -> str:
    return label if label == BASELINE else _PREFIX + label


def _label(snapshot: Dataset) -> str | None:
    if snapshot.snapshot == BASELINE or snapshot.snapshot.startswith(_PREFIX):
        return snapshot.snapshot.removeprefix(_PREFIX)
    return None


def _parts(name: str) -> dict[str, list[Dataset]]:
    """The snapshots of the root's dataset, and then of the workspace's, oldest first."""
    top = bastille.read().dataset(name)
    found = datasets.read([str(top)])
    taken = sorted((each for each in found.values() if each.is_snapshot), key=lambda each: each.createtxg)
    parts = (part for part in (f"{top}/root", f"{top}/workspace") if part in found)
    return {part: [each for each in taken if each.dataset == part] for part in parts}


def listing(name: str) -> list[Snapshot]:
    of_root = next(iter(_parts(name).values()), [])
    return [Snapshot(label, each.creation) for each in of_root if (label := _label(each))]


def take(name: str, label: str) -> None:
    with host_lock():
        run(["zfs", "snapshot", *(f"{part}@{_zfs_name(label)}" for part in _parts(name))])


def delete(name: str, label: str) -> None:
    with host_lock():
        for taken in reversed(_parts(name).values()):
            for snapshot in (each for each in taken if _label(each) == label):
                run(["zfs", "destroy", snapshot.name])


def workspaces(name: str, label: str) -> tuple[Path, Path] | None:
    if launcher.find(name).declared["workspace"]["mode"] != "clone":
        return None
    now = work.workspace(name, bastille.read())
    before = now / ".zfs" / "snapshot" / _zfs_name(label)
    # A workspace is missing after a refresh that failed.
    if now.exists() and not before.is_dir():
        raise KeylessError(f"The workspace of {name} is not in the snapshot {label}. Name another.")
    return before, now


def other_changes(name: str, label: str) -> list[Change]:
    config = bastille.read()
    root, found = str(config.root(name)), []
    for each in changes.since(f"{config.dataset(name)}/root@{_zfs_name(label)}"):
        steps = [("removed", each.path), ("added", each.new_path)] if each.new_path else [(each.change, each.path)]
        for change, whole in steps:
            path = whole.removeprefix(root)
            if (change, each.type) != ("modified", "directory"):
                in_home = path.startswith(f"{store.HOME}/")
                found.append(
                    Change("home" if in_home else "system", change, each.type, path.removeprefix(f"{store.HOME}/"))
                )
    return sorted(found, key=lambda change: (change.part, change.path))


def to_roll_back(name: str, label: str) -> list[str]:
    """The snapshots to go back to, if that would destroy only our own."""
    targets = []
    for part, taken in _parts(name).items():
        labels = [_label(each) for each in taken]
        if label not in labels:
            raise KeylessError(f"{part} is not in the snapshot {label}. Name another.")
        newer = taken[labels.index(label) + 1 :]
        in_the_way = [each.name for each in newer if not _label(each) or each.userrefs or each.clones]
        if in_the_way:
            raise KeylessError(
                f"Going back would destroy {', '.join(in_the_way[:5])}, which keyless did not make, or which is held "
                "or cloned. Nothing was changed. Destroy it with `zfs destroy` first."
            )
        targets.append(f"{part}@{_zfs_name(label)}")
    return targets
