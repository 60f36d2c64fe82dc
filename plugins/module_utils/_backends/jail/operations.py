"""The daily verbs on FreeBSD."""

from __future__ import annotations

import contextlib
from collections.abc import Callable

from ..._base import files
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.locks import host_lock
from ..._gate import brake
from ..._sandbox import clone, sources
from ..._sandbox.backend import BASELINE, Grant, Usage, declared_grants
from ..._systems.bastille import config as bastille
from ..._systems.bastille import host as hosts
from ..._systems.bastille import kernel, lifecycle
from ..._systems.zfs import datasets
from . import guard, launcher, links, memory, snapshots, store, work

__all__ = ["grants", "halt", "names", "reset", "resume", "settings", "settle", "snapshots", "usage"]

settings = launcher.find


def names() -> list[str]:
    return [name for name in store.names() if store.load_launch(name)]


def usage(name: str) -> Usage:
    link, running = links.require().links.get(name), kernel.running().get(name)
    top = str(bastille.read().dataset(name))
    dataset = datasets.read([top], recursive=False).get(top)
    kill = memory.last_kill(name)
    return Usage(
        running is not None,
        link.address if link else "",
        dataset.used if dataset else None,
        memory.used(running.jid) if running else 0,
        "" if running else files.read_text(store.lapse_record(name)) or "",
        (kill.describe(name), kill._asdict()) if kill else None,
    )


def grants(name: str) -> list[Grant]:
    launch = launcher.find(name)
    system = (
        "/bin",
        "/etc",
        "/lib",
        "/libexec",
        "/sbin",
        "/usr/bin",
        "/usr/lib",
        "/usr/local",
        "/usr/share",
        "/dev",
        store.FILES,
    )
    return [
        *(Grant(path, False, "the jail's own system") for path in system),
        Grant("/dev/null", True, "the jail's own system"),
        Grant(store.HOME, True, "its own home"),
        *(Grant(path, True, "its own temporary directory", apart=True) for path in ("/tmp", "/var/tmp")),
        *declared_grants(launch.declared, store.WORKSPACE),
        *(Grant(path, False, "git on the host obeys these files") for path in launch.guarded),
    ]


def halt(name: str) -> None:
    run(["pkill", "-KILL", "-j", name], check=False)
    # The watchdog may be at it too.
    with files.locked(guard.LOCK):
        lifecycle.stop(name, bastille.read(), graceful=False)
    link = links.require().links.get(name)
    if link:
        run(["pfctl", "-k", link.address], check=False)


def settle(name: str) -> None:
    if name in kernel.running():
        halt(name)


def resume(name: str) -> None:
    launch, config = launcher.load(name), bastille.read()
    owner = (launch.uid, launch.gid)
    with host_lock():
        lifecycle.start(name, config)
        # A snapshot may be older than the account and the seeded files.
        if not work.has_account(name, config, owner):
            work.make_account(name, owner)
        with contextlib.suppress(KeylessError):
            # A full disk must not keep the operator out.
            work.seed_home(name, config, owner, work.load_origin(name, config).home_files)


def reset(name: str, label: str, refresh: bool, warn: Callable[[str], None]) -> None:
    launch, config = launcher.find(name), bastille.read()
    owner, source = (launch.uid, launch.gid), sources.clone_source(launch.declared) if refresh else None
    with host_lock():
        targets = snapshots.to_roll_back(name, BASELINE if refresh else label)
        halt(name)
        for target in targets:
            run(["zfs", "rollback", "-r", target])
        if refresh:
            try:
                work.make_workspace(launch.declared, source, launch.secrets, owner, hosts.observe(config), warn)
            except KeylessError as error:
                raise KeylessError(f"{error}\n{name} is stopped and has no workspace. Run this again.") from error
        tree = work.workspace(name, config)
        if tree.exists() and (tree.stat().st_uid, tree.stat().st_gid) != owner:
            clone.give(tree, owner)
        if launch.state == "present" and not brake.is_on(name):
            resume(name)
