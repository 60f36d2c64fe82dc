"""From the declaration, what a sandbox's jail and files must be."""

from __future__ import annotations

import inspect
import os
from collections.abc import Iterator
from dataclasses import asdict, astuple
from pathlib import Path

from ..._base.errors import KeylessError
from ..._base.files import Entry, directory
from ..._inside import probe
from ..._model import guarded
from ..._model.sandbox import Confinement, Limits, Sandbox
from ..._sandbox import agent_setup, sources
from ..._sandbox.launch import ssh_key
from ..._sandbox.plan import Fit
from ..._sandbox.sources import Survey
from ..._systems.bastille import mounts
from ..._systems.bastille.config import Config
from ..._systems.bastille.mounts import Mount
from ..._systems.bastille.network import Network
from ..._systems.bastille.spec import Jail
from . import home, installation, keeper, linux, store
from .bootstrap import DEVFS_RULESET
from .links import OWNER, Link, Plan

ENVIRONMENT = {"SHELL": "/usr/local/bin/bash", "TMPDIR": "/tmp"}


def retired(name: str) -> Jail:
    """It keeps its start check, which no longer passes."""
    return Jail(name, "stopped", OWNER, network=Network("none"), mounts=(), boot=False)


def tightened(now: Confinement, before: Confinement, is_running: bool) -> Jail | None:
    """With each limit at the lower of the two, if any was lowered."""
    lower = Limits(*map(min, astuple(before.limits), astuple(now.limits)))
    state = "started" if is_running else "stopped"
    jail = Jail(now.name, state, OWNER, limits=store.rctl_limits(lower), quota=lower.disk)
    return jail if lower != before.limits else None


def wanted(
    sandbox: Sandbox, found: Survey, plan: Plan, config: Config, runs: bool, linux_builds: frozenset[str] | None
) -> tuple[Jail, Fit]:
    name, link, has_linux = sandbox.name, plan.links[sandbox.name], linux_builds is not None
    owner, own_files = sources.borrowed_owner(sandbox, found) or (link.uid, link.uid), store.settings_files(name)
    if link.mode == "loopback" and sandbox.ports and owner[0] != link.uid:
        raise KeylessError(
            f"sandbox {name!r}, ports: in a loopback jail, pf cannot tell the agent's servers from those of "
            "the owner whose uid it takes. Use network: routed, or a clone workspace."
        )
    places = store.places(plan.gate, plan.gate_ports)._replace(address=link.address)
    setup = agent_setup.prepare(linux.as_installed(sandbox, linux_builds), places)
    entries = [
        directory(store.CONFIG, 0o700),
        *agent_setup.settings_files(own_files, setup.files),
        Entry(own_files / "probe.py", inspect.getsource(probe), secret=True),
    ]
    if key := ssh_key(sandbox):
        entries.append(Entry(own_files / "ssh-key", key, 0o400, *owner, secret=True))
    shared, cover = _shared_mounts(sandbox, found), Path(os.path.realpath(store.CONFIG / name)) / "cover"
    guards = tuple(each for mount in shared if mount.mode == "rw" for each in _guards(mount, cover))
    entries += [directory(cover)] if guards else []
    own = [Mount(os.path.realpath(own_files), store.FILES)]
    if sandbox.has_clone:
        own.append(Mount(str(home.work_of(name, config).workspace), store.WORKSPACE, "rw"))
    everything = mounts.ordered([*own, *shared, *guards])
    jail = Jail(
        name,
        "started" if runs else "stopped",
        OWNER,
        network=link.network(),
        run_rc=False,
        parameters={**_parameters(name, link), **(linux.parameters(config.root(name)) if has_linux else {})},
        start_checks=[[str(installation.KEEPER), "check", name]],
        own_check=keeper.check,
        limits=store.rctl_limits(sandbox.limits),
        quota=sandbox.limits.disk,
        mounts=everything,
        tags=["keyless"],
        boot=sandbox.state == "present",
        allow_restart=True,
    )
    env, root, models = {**ENVIRONMENT, **setup.env}, str(config.root(name)), sandbox.callable_models
    launch = store.Launch(sandbox, owner, models, env, root, _read_only(everything), _read_only(guards), has_linux)
    return jail, Fit(launch, entries, setup.home_files)


def _read_only(layers: tuple[Mount, ...]) -> tuple[str, ...]:
    return tuple(dest for dest, mode in {mount.dest: mount.mode for mount in layers}.items() if mode == "ro")


def _parameters(name: str, link: Link) -> dict[str, tuple[str, ...]]:
    parameters: dict[str, tuple[str, ...]] = {"devfs_ruleset": (str(DEVFS_RULESET),)}
    if link.mode == "bridged":
        # A bridge hands multicast to the host without asking pf about the link that it came by.
        parameters["exec.poststart"] = (
            f"ifconfig -j {name} {link.interface.replace('e0a', 'e0b', 1)} inet6 ifdisabled",
        )
    return parameters


def _shared_mounts(sandbox: Sandbox, found: Survey) -> tuple[Mount, ...]:
    for each in (each for each in sandbox.shared() if not os.path.isdir(found.sources[each.src].real)):
        raise KeylessError(f"mounts: {each.src!r} is a file, and a jail takes only directories. Name its directory.")
    return mounts.parse(map(asdict, found.shared(sandbox, store.WORKSPACE)))


def _guards(mount: Mount, cover: Path) -> Iterator[Mount]:
    """Keep the guarded directories read-only and in place.

    A mounted single file is not safe against a jail on FreeBSD 15.1. So all of `.git` is guarded, and no plain file.
    nullfs cannot mount a directory on itself, so the empty `cover` comes between.
    """
    for path in (Path(mount.src, name) for name in (".git", *guarded.IN_PROJECT)):
        if path.is_dir() and not path.is_symlink():
            yield from (Mount(str(source), f"{mount.dest}/{path.name}") for source in (cover, path))
        elif path.name == ".git" and os.path.lexists(path):
            raise KeylessError(f"{path} is not a directory, so it cannot be kept read-only. Name a whole checkout.")
