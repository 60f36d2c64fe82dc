"""Decide what to do to snapshots. Nothing here touches the host."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..._base.errors import KeylessError
from .datasets import Dataset, check_dataset_name, check_label, is_within, obstacles, subtree


@dataclass(frozen=True)
class Snapshot:
    """A wanted state. The fields are the options of the zfs_snapshot module."""

    dataset: str
    name: str
    state: str = "present"
    recursive: bool = False
    hold: bool | None = None
    hold_tag: str = "keyless"
    keep: int | None = None
    keep_prefix: str | None = None
    clone: str | None = None
    clone_properties: Mapping[str, str] = field(default_factory=dict)
    destroy_newer: bool = False
    destroy_clones: bool = False
    live: bool = False

    def __post_init__(self) -> None:
        check_dataset_name(self.dataset)
        check_label(self.name)
        check_label(self.hold_tag, "hold tag")
        if len(self.full_name) > 255:
            raise KeylessError(f"{self.full_name} is longer than the 255 characters that ZFS allows.")
        if self.state != "present" and (self.clone or self.keep is not None):
            raise KeylessError(f"{self.full_name}: clone and keep need state=present.")
        if self.state == "absent" and self.hold:
            raise KeylessError(f"{self.full_name}: a snapshot cannot be both held and absent.")
        if self.keep is not None and (self.keep < 1 or self.keep_prefix is None):
            raise KeylessError(f"{self.full_name}: keep must be 1 or more, and needs keep_prefix.")
        if self.keep is not None and not self.name.startswith(self.keep_prefix or ""):
            raise KeylessError(f"{self.full_name}: the name must begin with keep_prefix, {self.keep_prefix!r}.")
        if self.clone and check_dataset_name(self.clone).partition("/")[0] != self.pool:
            raise KeylessError(f"The clone {self.clone} must be in the pool of its snapshot, {self.pool}.")
        for name in self.clone_properties:
            if not re.fullmatch(r"[a-z][a-z0-9_.:@-]*", name):
                raise KeylessError(f"{name!r} is not the name of a ZFS property.")

    @property
    def full_name(self) -> str:
        return f"{self.dataset}@{self.name}"

    @property
    def pool(self) -> str:
        return self.dataset.partition("/")[0]


@dataclass(frozen=True)
class Observed:
    datasets: Mapping[str, Dataset]
    holds: Mapping[str, frozenset[str]] = field(default_factory=dict)
    #: Datasets that differ from their newest snapshot.
    modified: frozenset[str] = frozenset()
    #: The running jails, by the path of their root.
    jails: Mapping[str, str] = field(default_factory=dict)


#: The arguments of one zfs command. ("destroy", "-r", CLONE) stands for the careful `destroy_tree`.
Step = tuple[str, ...]


def plan(wanted: Sequence[Snapshot], observed: Observed) -> tuple[list[Step], Observed]:
    """The steps, and the state that they lead to. Each item sees the effect of those before it."""
    planner = _Planner(observed)
    for snapshot in wanted:
        planner.add(snapshot)
    return planner.steps, Observed(planner.datasets, planner.holds, frozenset(planner.modified), observed.jails)


def snapshots_of(dataset: str, datasets: Mapping[str, Dataset]) -> list[Dataset]:
    """Oldest first."""
    found = (each for each in datasets.values() if each.is_snapshot and each.dataset == dataset)
    return sorted(found, key=lambda each: each.createtxg)


def members(wanted: Snapshot, datasets: Mapping[str, Dataset]) -> list[str]:
    """The existing datasets that `wanted` is about."""
    if not wanted.recursive:
        return [wanted.dataset] if wanted.dataset in datasets else []
    return sorted(each.name for each in subtree(wanted.dataset, datasets) if not each.is_snapshot)


class _Planner:
    """Works on a copy of the observed state."""

    def __init__(self, observed: Observed) -> None:
        self.datasets = dict(observed.datasets)
        self.holds = dict(observed.holds)
        self.modified = set(observed.modified)
        self.jails = observed.jails
        self.steps: list[Step] = []

    def add(self, wanted: Snapshot) -> None:
        names = [f"{member}@{wanted.name}" for member in members(wanted, self.datasets)]
        if not names and wanted.state != "absent":
            raise KeylessError(f"The dataset {wanted.dataset} does not exist.")
        missing = [name for name in names if name not in self.datasets]
        if wanted.state == "present":
            self._create(missing)
        elif missing and wanted.state == "rolled_back":
            raise KeylessError(f"Nothing was rolled back, because there is no snapshot {', '.join(missing)}.")
        for name in (name for name in names if name in self.datasets):
            self._hold(name, wanted)
            if wanted.state == "absent":
                self._clear_way(name, wanted)
                self._destroy(name)
            elif wanted.state == "rolled_back":
                self._roll_back(self.datasets[name], wanted)
            elif wanted.keep is not None:
                self._prune(self.datasets[name], wanted.keep, wanted.keep_prefix or "")
        if wanted.clone:
            self._clone(wanted.clone, wanted)

    def _step(self, *arguments: str) -> None:
        self.steps.append(arguments)

    def _create(self, names: Sequence[str]) -> None:
        if names:
            self._step("snapshot", *names)
            now = max(each.createtxg for each in self.datasets.values()) + 1
            self.datasets.update({name: Dataset(name, createtxg=now) for name in names})
            self.modified -= {self.datasets[name].dataset for name in names}

    def _hold(self, name: str, wanted: Snapshot) -> None:
        tags = self.holds.get(name, frozenset())
        if wanted.hold is not None and wanted.hold != (wanted.hold_tag in tags):
            self._step("hold" if wanted.hold else "release", wanted.hold_tag, name)
            self.holds[name] = tags ^ {wanted.hold_tag}
            self.datasets[name] = replace(self.datasets[name], userrefs=len(self.holds[name]))

    def _clear_way(self, name: str, wanted: Snapshot) -> None:
        """Make the snapshot `name` ready to be destroyed, or refuse."""
        if self.holds.get(name):
            tags = ", ".join(sorted(self.holds[name]))
            raise KeylessError(f"{name} is held ({tags}). Release it first, with hold=false and that hold_tag.")
        clones = self.datasets[name].clones
        if clones and not wanted.destroy_clones:
            raise KeylessError(f"{name} has clones: {', '.join(clones)}. Set destroy_clones=true to lose them too.")
        for clone in clones:
            tree = subtree(clone, self.datasets)
            reasons = obstacles(clone, self.datasets) + [
                f"the jail {jail} runs on it" for each in tree if (jail := self.jails.get(each.mountpoint or ""))
            ]
            if reasons:
                raise KeylessError(f"The clone {clone} cannot be destroyed: {'; '.join(reasons)}.")
            self._step("destroy", "-r", clone)
            self.datasets = {key: each for key, each in self.datasets.items() if not is_within(key, clone)}

    def _destroy(self, name: str) -> None:
        self._step("destroy", name)
        # The dataset was compared with its newest snapshot, which may be this one.
        self.modified.add(self.datasets.pop(name).dataset)

    def _roll_back(self, target: Dataset, wanted: Snapshot) -> None:
        newer = [each.name for each in snapshots_of(target.dataset, self.datasets) if each.createtxg > target.createtxg]
        if not newer and target.dataset not in self.modified:
            return
        jail = self.jails.get(self.datasets[target.dataset].mountpoint or "")
        if jail and not wanted.live:
            raise KeylessError(f"The jail {jail} runs on {target.dataset}. Stop it first, or set live=true.")
        if newer and not wanted.destroy_newer:
            raise KeylessError(
                f"Rolling back to {target.name} would destroy {', '.join(newer)}. Set destroy_newer=true to allow it."
            )
        for name in newer:
            self._clear_way(name, wanted)
            del self.datasets[name]
        self._step("rollback", *(["-r"] if wanted.destroy_newer else []), target.name)
        self.modified.discard(target.dataset)

    def _prune(self, named: Dataset, keep: int, prefix: str) -> None:
        series = [each for each in snapshots_of(named.dataset, self.datasets) if each.snapshot.startswith(prefix)]
        for each in series[:-keep]:
            if each.name != named.name and not each.userrefs and not each.clones:
                self._destroy(each.name)

    def _clone(self, clone: str, wanted: Snapshot) -> None:
        if clone in self.datasets:
            if self.datasets[clone].origin != wanted.full_name:
                raise KeylessError(f"{clone} exists and is not a clone of {wanted.full_name}. It was left alone.")
            return
        if clone.rpartition("/")[0] not in self.datasets:
            raise KeylessError(f"The clone {clone} needs its parent dataset, which does not exist.")
        properties = [word for name, value in wanted.clone_properties.items() for word in ("-o", f"{name}={value}")]
        self._step("clone", *properties, wanted.full_name, clone)
        origin = self.datasets[wanted.full_name]
        self.datasets[origin.name] = replace(origin, clones=(*origin.clones, clone))
        self.datasets[clone] = Dataset(clone, origin=origin.name)
