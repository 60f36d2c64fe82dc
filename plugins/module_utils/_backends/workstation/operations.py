"""The daily verbs on Linux and macOS."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable

from ..._base import files, system
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._gate import store as gate_store
from ..._sandbox import clone, sources
from ..._sandbox.backend import Grant, Usage, declared_grants
from ..._systems.seatbelt import baseline
from ..seatbelt import confinement
from ..srt import cgroups, launcher, view
from . import sessions, snapshots, store, work

__all__ = ["grants", "halt", "names", "reset", "resume", "settings", "settle", "snapshots", "usage"]

settings = launcher.find


def names() -> list[str]:
    return [name for name in store.names_in(store.CONFIG) if store.load_launch(name)]


def usage(name: str) -> Usage:
    roster, running = gate_store.load_roster(), bool(sessions.running(name))
    address = f"127.0.0.1:{roster.ports_of(name)[0]}" if name in roster.callers else ""
    # It fails for a file that goes meanwhile, and still gives the sum.
    kilobytes = run(["du", "-sk", str(store.WORK / name)], check=False).stdout.split("\t")[0]
    memory = (cgroups.memory_used(name) or sum(sessions.resident(name).values())) if running else 0
    return Usage(running, address, int(kilobytes) * 1024 if kilobytes.isdigit() else None, memory)


def grants(name: str) -> list[Grant]:
    launch = launcher.find(name)
    guarded = [path for bind in launch.binds for path in view.guarded_paths(bind)]
    if launch.mac:
        home, temporary = (os.path.realpath(path) for path in (store.home(name), confinement.temporary(name)))
        declared = declared_grants(launch.declared, launch.mac.workspace, in_place=True)
        declared = [Grant(os.path.realpath(one.inside), one.writable, one.rule) for one in declared]
        system = [*baseline.READ_TREES, str(store.TOOLS)]
        projects = [bind.dest for bind in launch.binds if bind.writable and bind.shared]
        guarded += [f"{project}/{each}" for project in projects for each in baseline.PROJECT_RUN_LATER]
    else:
        home, temporary = view.PLACES.home, "/tmp"
        declared, system = declared_grants(launch.declared, view.PLACES.workspace), view.host_paths()
        system += ["/dev", "/proc", view.PLACES.config, *(f"/etc/{file}" for file in view.etc_files(name, 0, 0))]
    return [
        *(Grant(path, False, "the system") for path in system),
        Grant(os.devnull, True, "the system"),
        Grant(home, True, "its own home"),
        Grant(temporary, True, "its own temporary directory", apart=not launch.mac),
        *declared,
        *(Grant(path, False, "programs on the host obey this file") for path in guarded),
    ]


def halt(name: str) -> None:
    sessions.end(name)


def settle(name: str) -> None:
    with files.locked(store.LOCK):
        _end(name)


def _end(name: str) -> None:
    sessions.end(name)
    if system.NAME == "linux":
        cgroups.release(name)


def resume(name: str) -> None:
    """Nothing runs here until the next `keyless run`."""


def reset(name: str, label: str, refresh: bool, warn: Callable[[str], None]) -> None:
    launch = launcher.find(name)
    owner, source = (launch.uid, launch.gid), sources.clone_source(launch.declared) if refresh else None
    staging, saved = snapshots.directory(name) / ".staging", snapshots.directory(name) / label
    with snapshots.locked(name):
        if not saved.exists():
            raise KeylessError(f"The snapshot {label} has just been deleted.")
        try:
            kept = [part for part in snapshots.parts(name) if not (refresh and part == "workspace")]
            try:
                snapshots.copy({part: saved / part for part in kept}, staging)
            except snapshots.NoRoom:
                # What is to be lost anyway makes room. The snapshot stays whole, so this can be run again.
                settle(name)
                for part in kept:
                    files.remove(snapshots.parts(name)[part])
                snapshots.discard_newer(name, label)
                snapshots.copy({part: saved / part for part in kept}, staging)
            for part in kept:
                clone.give(staging / part, owner)
            with files.locked(store.LOCK):
                _end(name)
                if refresh:
                    work.make_workspace(launch.declared, source, launch.secrets, owner, warn)
                for part in kept:
                    files.unlock(snapshots.parts(name)[part])
                    with contextlib.suppress(FileNotFoundError):
                        snapshots.parts(name)[part].rename(staging / f"old-{part}")
                    (staging / part).rename(snapshots.parts(name)[part])
            snapshots.discard_newer(name, label)
        finally:
            files.remove(staging)
