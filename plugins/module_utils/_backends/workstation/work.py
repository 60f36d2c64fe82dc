"""A workstation's homes and clones: making them, and taking them back to a snapshot."""

from __future__ import annotations

import contextlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ..._base import files, trees
from ..._base.errors import KeylessError
from ..._base.locks import sandbox_lock
from ..._model.sandbox import Confinement
from ..._sandbox import clone, sources
from ..._sandbox.backend import BASELINE, Warn
from ..._sandbox.launch import Launch
from ..._sandbox.work import Work
from . import sessions, snapshots, store


def of(name: str) -> Work:
    return Work(store.WORK / name, "home", store.workspace(name), store.WORK / name / "origin.json")


def make_home(name: str, owner: tuple[int, int]) -> None:
    # Others may pass through, so that git can fill a new clone without being root. Each sandbox's part is closed.
    files.write_all(files.outdated([files.directory(store.WORK, 0o711), files.directory(store.WORK / name, 0o700)]))
    if not store.home(name).exists():
        files.write(files.directory(store.home(name), 0o700, *owner))


def renew_seeds(launch: Launch, seeds: Mapping[str, str]) -> None:
    """Each start puts back those that are missing."""
    for path, text in of(launch.name).stale_seeds(seeds).items():
        draft = f".seed-{os.urandom(8).hex()}"
        with trees.unless_gone(), trees.parent_of(store.home(launch.name), path) as (parent, leaf):
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644, dir_fd=parent), "wb") as file:
                os.fchown(file.fileno(), *launch.owner)
                file.write(text.encode())
            os.rename(draft, leaf, src_dir_fd=parent, dst_dir_fd=parent)


def make_clone(sandbox: Confinement, source: str | None, owner: tuple[int, int], warn: Warn) -> None:
    """It replaces the present one."""
    name = sandbox.name
    # Another sandbox's clone may be under way beside these.
    replaced = store.WORK / f".{name}+replaced"
    for leftover in store.WORK.glob(f".{name}+*"):
        files.remove(leftover)
    staging = Path(tempfile.mkdtemp(dir=store.WORK, prefix=f".{name}+"))
    try:
        warnings = clone.fill(staging, source, sandbox, owner)
        with snapshots.made(name, BASELINE, {"workspace": staging}):
            if store.workspace(name).exists():
                store.workspace(name).rename(replaced)
        clone.note_origin(of(name), sandbox, staging)
        staging.rename(store.workspace(name))
    finally:
        files.remove(staging)
        files.remove(replaced)
    for warning in warnings:
        warn(warning)


def reset(launch: Launch, label: str, refresh: bool, warn: Warn) -> None:
    name, source = launch.name, sources.clone_source(launch.sandbox) if refresh else None
    staging, saved = snapshots.directory(name) / ".staging", snapshots.directory(name) / label
    kept = {part: top for part, top in snapshots.parts(name).items() if not (refresh and part == "workspace")}
    with snapshots.locked(name):
        if not saved.exists():
            raise KeylessError(f"The snapshot {label} has just been deleted.")
        try:
            try:
                snapshots.copy({part: saved / part for part in kept}, staging)
            except snapshots.NoRoom:
                # What is to be lost anyway makes room. The snapshot stays whole, so this can be run again.
                with sandbox_lock(name):
                    sessions.end(name)
                for top in kept.values():
                    files.remove(top)
                snapshots.discard_newer(name, label)
                snapshots.copy({part: saved / part for part in kept}, staging)
            for part in kept:
                trees.give(staging / part, launch.owner)
            with sandbox_lock(name):
                sessions.end(name)
                if refresh:
                    make_clone(launch.sandbox, source, launch.owner, warn)
                for part, top in kept.items():
                    files.unlock(top)
                    with contextlib.suppress(FileNotFoundError):
                        top.rename(staging / f"old-{part}")
                    (staging / part).rename(top)
                renew_seeds(launch, of(name).origin().home_files)
            snapshots.discard_newer(name, label)
        finally:
            files.remove(staging)
