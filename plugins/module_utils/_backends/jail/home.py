"""The agent's account and home in a jail. The host makes both from inside."""

from __future__ import annotations

import contextlib
import io
import os
import tarfile
from collections.abc import Mapping

from ..._base import files, trees
from ..._base.errors import KeylessError
from ..._base.locks import host_lock
from ..._sandbox.launch import Launch
from ..._sandbox.own_files import OwnFiles
from ..._sandbox.work import Work
from ..._systems.bastille import host, inside, jails, kernel, lifecycle, mounts
from ..._systems.bastille.config import Config
from ..._systems.bastille.spec import Jail
from . import store

_ACCOUNT = """set -e
has_agent() { while IFS=: read -r name rest; do [ "$name" != agent ] || return 0; done < "$1"; return 1; }
if has_agent /etc/passwd; then pw userdel agent; fi
if has_agent /etc/group; then pw groupdel agent; fi
pw groupadd agent -g "$2" -o
pw useradd agent -u "$1" -o -g "$2" -d "$3" -s /usr/local/bin/bash -w no
if [ -d "$3" ]; then
    find -x "$3" ! -uid 0 ! -uid "$1" -exec chown -h "$1:$2" {} +
else
    install -d -m 700 -o "$1" -g "$2" "$3"
fi
printf '127.0.0.1 localhost %s\\n::1 localhost\\n' "$4" > /etc/hosts
"""


def work_of(name: str, config: Config) -> Work:
    """The clone lies beside the root, and under the jail's quota."""
    directory = config.directory(name)
    return Work(config.root(name), store.HOME.lstrip("/"), directory / "workspace", directory / "sandbox.json")


def has_account(name: str, config: Config, owner: tuple[int, int]) -> bool:
    return f"\nagent:*:{owner[0]}:{owner[1]}:".encode() in (trees.read_file(config.root(name), "/etc/passwd") or b"")


def make_account(name: str, owner: tuple[int, int]) -> None:
    inside.run(name, ["sh", "-c", _ACCOUNT, "sh", *map(str, owner), store.HOME, name])


def empty(name: str, config: Config) -> None:
    """While the jail is stopped. The home's own place is root's, so the agent cannot have replaced it."""
    for entry in (config.root(name) / store.HOME.lstrip("/")).glob("*"):
        files.remove(entry)


def drop_temporary_files(name: str, config: Config) -> None:
    """Of a new copy, before its first start. They belong to its origin's uid, and would be in the agent's way."""
    for entry in (entry for place in ("tmp", "var/tmp") for entry in (config.root(name) / place).glob("*")):
        if entry.lstat().st_uid != 0:
            files.remove(entry)


def seed(launch: Launch, config: Config, seeds: Mapping[str, str]) -> None:
    """A file that the agent has changed stays."""
    work = work_of(launch.name, config)
    OwnFiles(work).deliver(launch.owner)
    put_in_home(launch.name, launch.owner, {**work.missing_seeds(seeds), **work.stale_seeds(seeds)})


def drop_lost_guards(launch: store.Launch, config: Config) -> None:
    """A jail does not start while the source of a mount is gone, and the operator may delete an editor's directory."""
    name = launch.name
    held = mounts.in_fstab(host.require(config, name).latest["fstab"], name, config)
    lost = {each.dest for each in held if not each.dest.endswith("/.git") and not os.path.lexists(each.src)}
    kept = tuple(each for each in held if each.dest not in lost.intersection(launch.guarded))
    if kept != held and name not in kernel.running():
        jails.converge([Jail(name, "stopped", mounts=kept)])


def start(launch: store.Launch, config: Config) -> None:
    with host_lock():
        drop_lost_guards(launch, config)
        lifecycle.start(launch.name, config)
        # A snapshot may be older than the account and the seeds.
        if not has_account(launch.name, config, launch.owner):
            make_account(launch.name, launch.owner)
        # A full disk must not keep the operator out.
        with contextlib.suppress(KeylessError):
            seed(launch, config, work_of(launch.name, config).origin().home_files)


def as_agent(owner: tuple[int, int]) -> list[str]:
    return ["chroot", "-u", str(owner[0]), "-g", str(owner[1]), "-G", str(owner[1]), "/"]


def put_in_home(name: str, owner: tuple[int, int], texts: Mapping[str, str]) -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, text in texts.items():
            member = tarfile.TarInfo(path)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    if texts:
        inside.run(name, [*as_agent(owner), "tar", "-xmf", "-", "-C", store.HOME], stdin=archive.getvalue())
