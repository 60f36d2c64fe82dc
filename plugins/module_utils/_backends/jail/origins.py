"""Let a sandbox's datasets and snapshots go although copies are clones of them.

ZFS keeps what has clones. So that is moved out of the way, unmounted, and destroyed with the last of them.
`zfs promote` would instead charge the shared blocks to one copy's quota.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from ..._base.commands import run
from ..._base.locks import host_lock
from ..._systems.bastille import jails, plan, storage
from ..._systems.bastille.config import Config
from ..._systems.bastille.host import Host
from ..._systems.bastille.spec import Jail
from ..._systems.zfs import datasets, snapshots
from ..._systems.zfs.datasets import Dataset
from ..._systems.zfs.plan import snapshots_of
from .links import OWNER

#: Begins the name of a snapshot that lasts only for its clones.
LINGERING = "copied-by-keyless-"


def shelf(config: Config) -> str:
    """No jail has a dot in its name, and Bastille does not see a dataset that has no mount point."""
    return f"{config.jails_dataset}/keyless.origins"


def _clones_of(top: str, found: Mapping[str, Dataset]) -> list[str]:
    return [clone for each in datasets.subtree(top, found) for clone in each.clones]


def has_copies(top: str, host: Host) -> bool:
    return any(_is_ours(clone, host) for clone in _clones_of(top, host.datasets))


def _is_ours(clone: str, host: Host) -> bool:
    names = {*host.unfinished, *(name for name, jail in host.jails.items() if jail.owner == OWNER)}
    tops = (shelf(host.config), *(str(host.config.dataset(name)) for name in names))
    return any(datasets.is_within(clone, top) for top in tops)


def _without_copies(host: Host) -> Host:
    def freed(each: Dataset) -> Dataset:
        return replace(each, clones=tuple(clone for clone in each.clones if not _is_ours(clone, host)))

    return replace(host, datasets={name: freed(each) for name, each in host.datasets.items()})


def let_go(snapshot: str) -> None:
    """Its name is free afterwards."""
    dataset = Dataset(snapshot).dataset
    with host_lock():
        found = datasets.read([dataset], recursive=False).get(snapshot)
        if found and found.clones:
            run(["zfs", "destroy", "-d", snapshot])
            run(["zfs", "rename", snapshot, f"{dataset}@{LINGERING}{found.createtxg}"])
        elif found:
            snapshots.destroy([snapshot])


def _place_for(top: str, host: Host) -> str:
    if shelf(host.config) not in datasets.read([shelf(host.config)], recursive=False):
        run(["zfs", "create", "-o", "mountpoint=none", shelf(host.config)])
    label = top.removeprefix(f"{host.config.jails_dataset}/").replace("/", ".")
    return f"{shelf(host.config)}/{label}.{host.datasets[top].createtxg}"


def shelve_jail(name: str, host: Host) -> None:
    """In one step, and only if nothing but its copies keeps it from being destroyed. It is stopped."""
    plan.plan_all([(Jail(name, "absent", OWNER), plan.Facts())], _without_copies(host))
    storage.move_away(name, _place_for(str(host.config.dataset(name)), host), host.config)
    jails.converge([Jail(name, "absent", OWNER)])


def shelve(dataset: str, host: Host) -> None:
    """As `shelve_jail`, for a workspace."""
    with host_lock():
        datasets.require_destroyable(dataset, _without_copies(host).datasets)
        datasets.move_tree(dataset, _place_for(dataset, host))


def unneeded(config: Config, found: Mapping[str, Dataset]) -> list[str]:
    """The trees on the shelf, or the shelf itself, of which nothing is a clone."""
    tree = datasets.subtree(shelf(config), found)
    free = {each.name for each in tree if not each.is_snapshot and not _clones_of(each.name, found)}
    return sorted(name for name in free if name.rpartition("/")[0] not in free)


def sweep(config: Config) -> None:
    """Leave only the snapshots that copies began with, and none of the work that was done after those."""
    with host_lock():
        # One may have been the last clone of another.
        while doomed := unneeded(config, found := datasets.read([shelf(config)])):
            for name in doomed:
                datasets.destroy_tree(name)
        for name, dataset in found.items():
            taken = snapshots_of(name, found)
            cloned = [each for each in taken if each.clones]
            if cloned and (dataset.written or cloned[-1] != taken[-1]):
                run(["zfs", "rollback", "-r", cloned[-1].name])
