"""From the declaration, what a sandbox's jail and files must be."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._base.errors import KeylessError
from ..._base.files import Entry, directory
from ..._sandbox import agent_setup, launch
from ..._sandbox.sources import Survey
from ..._systems.bastille import mounts
from ..._systems.bastille.config import Config
from ..._systems.bastille.mounts import Mount
from ..._systems.bastille.network import Network
from ..._systems.bastille.spec import Jail
from . import installation, keeper, linux, store, work
from .bootstrap import DEVFS_RULESET
from .links import OWNER, Link, Plan
from .store import Launch

ENVIRONMENT = {"SHELL": "/usr/local/bin/bash", "TMPDIR": "/tmp"}


@dataclass(frozen=True)
class Wanted:
    jail: Jail
    launch: Launch
    #: Without the launch file, which is written once the jail is ready.
    entries: list[Entry]
    home_files: dict[str, str]


def rctl_limits(limits: Mapping[str, int]) -> dict[str, int]:
    """memoryuse only makes a jail page. The watchdog reads that rule, and kills what goes past it."""
    return {"memoryuse": limits["memory"], "maxproc": limits["processes"], "openfiles": limits["open_files"]}


def settings_files(top: Path, files: Mapping[str, str]) -> list[Entry]:
    return [Entry(top / file, text, 0o755 if file.startswith("bin/") else 0o644) for file, text in files.items()]


def retired(name: str) -> Jail:
    """It keeps its start check, which no longer passes."""
    return Jail(name, "stopped", OWNER, network=Network("none"), mounts=(), boot=False)


def wanted(
    sandbox: Mapping[str, Any],
    secrets: Mapping[str, str],
    owner: tuple[int, int],
    found: Survey,
    plan: Plan,
    config: Config,
    probe: str,
    braked: bool = False,
    linux_builds: frozenset[str] | None = None,
) -> Wanted:
    name, link = sandbox["name"], plan.links[sandbox["name"]]
    as_installed, has_linux = linux.as_installed(sandbox, linux_builds), linux_builds is not None
    setup = agent_setup.prepare(as_installed, secrets, store.places(plan.gate, plan.gate_ports))
    entries = [
        directory(store.CONFIG, 0o700),
        *settings_files(store.settings_files(name), setup.files),
        Entry(store.settings_files(name) / "probe.py", probe, secret=True),
    ]
    if key := secrets.get(agent_setup.SSH_KEY_SECRET):
        text = key.replace("\r\n", "\n").strip() + "\n"
        entries.append(Entry(store.settings_files(name) / "ssh-key", text, 0o400, *owner, secret=True))
    shared = _shared_mounts(sandbox, found)
    guards = [each for mount in shared if mount.mode == "rw" for each in _git_guards(name, mount, entries)]
    own = [Mount(os.path.realpath(store.settings_files(name)), store.FILES)]
    if sandbox["workspace"]["mode"] == "clone":
        own.append(Mount(str(work.workspace(name, config)), store.WORKSPACE, "rw"))
    everything = mounts.ordered([*own, *shared, *guards])
    limits, is_present = rctl_limits(sandbox["limits"]), sandbox["state"] == "present"
    jail = Jail(
        name,
        "started" if is_present and not braked else "stopped",
        OWNER,
        network=link.network(),
        run_rc=False,
        parameters={**_parameters(name, link), **(linux.parameters(config.root(name)) if has_linux else {})},
        start_checks=[[str(installation.KEEPER), "check", name]],
        own_check=keeper.check,
        limits=limits,
        quota=sandbox["limits"]["disk"],
        mounts=everything,
        tags=["keyless"],
        boot=is_present,
        allow_restart=True,
    )
    made = Launch(
        name=name,
        state=sandbox["state"],
        root=str(config.root(name)),
        uid=owner[0],
        gid=owner[1],
        limits=limits,
        read_only=_read_only(everything),
        guarded=_read_only(tuple(guards)),
        models=agent_setup.callable_models(sandbox),
        env={**ENVIRONMENT, **setup.env},
        secrets=dict(secrets),
        declared={**launch.kept_on_host(sandbox), **({"linux": True} if has_linux else {})},
    )
    return Wanted(jail, made, entries, setup.home_files)


def _read_only(layers: tuple[Mount, ...]) -> list[str]:
    return [dest for dest, mode in {mount.dest: mount.mode for mount in layers}.items() if mode == "ro"]


def _parameters(name: str, link: Link) -> dict[str, tuple[str, ...]]:
    parameters: dict[str, tuple[str, ...]] = {"devfs_ruleset": (str(DEVFS_RULESET),)}
    if link.mode == "bridged":
        # A bridge hands multicast to the host without asking pf about the link that it came by.
        parameters["exec.poststart"] = (
            f"ifconfig -j {name} {link.interface.replace('e0a', 'e0b', 1)} inet6 ifdisabled",
        )
    return parameters


def _shared_mounts(sandbox: Mapping[str, Any], found: Survey) -> tuple[Mount, ...]:
    workspace = sandbox["workspace"]
    declared = [*([{**workspace, "dest": store.WORKSPACE}] if workspace["mode"] != "clone" else []), *sandbox["mounts"]]
    for each in (each for each in declared if not os.path.isdir(found.sources[each["src"]].real)):
        raise KeylessError(f"mounts: {each['src']!r} is a file, and a jail takes only directories. Name its directory.")
    return mounts.parse({**each, "src": found.sources[each["src"]].real} for each in declared)


def _git_guards(name: str, mount: Mount, entries: list[Entry]) -> Iterator[Mount]:
    """Keep `.git` read-only and in place, since git on the host obeys its hooks and settings.

    It is the whole directory, because a mounted single file is not safe against a jail on FreeBSD 15.1.
    nullfs cannot mount a directory on itself, so an empty one comes between. That one is added to `entries`.
    """
    git, cover = Path(mount.src, ".git"), Path(os.path.realpath(store.CONFIG / name)) / "cover"
    if not os.path.lexists(git):
        return
    if git.is_symlink() or not git.is_dir():
        raise KeylessError(f"{git} is not a directory, so it cannot be kept read-only. Name a whole checkout.")
    entries.append(directory(cover))
    yield Mount(str(cover), f"{mount.dest}/.git")
    yield Mount(str(git), f"{mount.dest}/.git")
