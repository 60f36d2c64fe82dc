"""The dataset of a jail's `clone` workspace."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from ..._base import files, roots, trees
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._gate import register
from ..._model.sandbox import Confinement
from ..._sandbox import clone
from ..._sandbox.backend import BASELINE, Warn
from ..._systems.bastille import mounts
from ..._systems.bastille.config import Config
from ..._systems.bastille.host import Host
from ..._systems.zfs import datasets, snapshots
from . import home, origins

# A new clone is filled here, where git can reach it without being root.
# It stays until teardown, since several jails may be using it.
_STAGING = roots.STATE / "staging"


def _source_snapshot(name: str) -> str:
    return f"keyless-{name}"


def _own_dataset(source: str, name: str, host: Host) -> str | None:
    """The dataset whose top is `source`, if a clone of it would hold all that is there."""
    if (copy := register.load(name)) and copy.reader is not None:
        # A clone would also hold what that user cannot read.
        return None
    here = [each for each in host.mounted if mounts.is_within(each.path, source)]
    if len(here) != 1 or here[0].path != source or here[0].type != "zfs":
        return None
    same_pool = here[0].source.partition("/")[0] == str(host.config.dataset(name)).partition("/")[0]
    return here[0].source if same_pool else None


def _destroy(dataset: str, name: str) -> None:
    """With the snapshot that was taken of its source."""
    found = datasets.read([dataset], recursive=False).get(dataset)
    datasets.destroy_tree(dataset)
    release_source(found.origin if found else None, name)


def release_source(origin: str | None, name: str) -> None:
    if origin and origin.endswith(f"@{_source_snapshot(name)}"):
        origins.let_go(origin)


def _discard(dataset: str, name: str, host: Host) -> None:
    if origins.has_copies(dataset, host):
        release_source(host.datasets[dataset].origin, name)
        origins.shelve(dataset, host)
        with contextlib.suppress(OSError):
            home.work_of(name, host.config).workspace.rmdir()
    else:
        _destroy(dataset, name)
    origins.sweep(host.config)


def make(sandbox: Confinement, source: str | None, owner: tuple[int, int], host: Host, warn: Warn) -> None:
    """It replaces the present one. The jail must be stopped."""
    name, config = sandbox.name, host.config
    final, staged = (f"{config.dataset(name)}/{leaf}" for leaf in ("workspace", "staging"))
    for dataset in (dataset for dataset in (staged, final) if dataset in host.datasets):
        _discard(dataset, name, host)
    place, options = config.directory(name) / "staging", ["-o", "setuid=off"]
    if source:
        place = Path(os.path.realpath(_STAGING)) / name
        options += ["-o", f"mountpoint={place}"]
        files.write(files.directory(_STAGING, 0o711))
    try:
        own = source and _own_dataset(source, name, host)
        if own and _zfs_clone(own, sandbox, staged, options, place):
            warnings = clone.adopt(place, sandbox, owner)
        else:
            run(["zfs", "create", *options, staged])
            place.chmod(0o700)
            warnings = clone.fill(place, source, sandbox, owner)
        clone.note_origin(home.work_of(name, config), sandbox, place)
        snapshots.take([staged], BASELINE)
        if source:
            run(["zfs", "inherit", "mountpoint", staged])
        # Last, so that a workspace that exists is a whole one.
        run(["zfs", "rename", staged, final])
    except (KeylessError, OSError):
        _destroy(staged, name)
        raise
    finally:
        for leftover in (place, config.directory(name) / "staging"):
            if leftover.is_dir() and not os.path.ismount(leftover) and not any(leftover.iterdir()):
                leftover.rmdir()
    for warning in warnings:
        warn(warning)


def of_baseline(sandbox: Confinement, origin: str, owner: tuple[int, int], config: Config) -> None:
    """For a new jail, which is deleted whole if this is interrupted."""
    final, work = f"{config.dataset(sandbox.name)}/workspace", home.work_of(sandbox.name, config)
    run(["zfs", "clone", "-o", "setuid=off", f"{config.dataset(origin)}/workspace@{BASELINE}", final])
    trees.give(work.workspace, owner)
    clone.note_origin(work, sandbox, work.workspace)
    snapshots.take([final], BASELINE)


def _zfs_clone(dataset: str, sandbox: Confinement, staged: str, options: list[str], place: Path) -> bool:
    label = _source_snapshot(sandbox.name)
    origins.let_go(f"{dataset}@{label}")
    snapshots.take([dataset], label)
    run(["zfs", "clone", *options, f"{dataset}@{label}", staged])
    # The clone is searched, not the source, which may change meanwhile.
    if is_unfit := not clone.can_be_adopted(place, sandbox):
        _destroy(staged, sandbox.name)
    return not is_unfit
