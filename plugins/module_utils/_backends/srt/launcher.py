"""Start a command in a sandbox on Linux. Whatever cannot be put in force stops the start."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import platform
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ..._base import trees
from ..._base.commands import SYSTEM_PATH
from ..._base.errors import KeylessError
from ..._base.locks import sandbox_lock
from ..._gate import shares
from ..._model.sandbox import Limits
from ..workstation import binds, disks, jobs, sessions, store
from ..workstation.store import Launch
from . import bridge, cgroups, scratch, view

_KEYCTL = {"x86_64": 250, "aarch64": 219}
_JOIN_SESSION_KEYRING = 1


@contextlib.contextmanager
def started(
    name: str, argv: Sequence[str], streams: Sequence[int], terminal: Mapping[str, str]
) -> Iterator[jobs.Session]:
    # The name becomes that of a lock's file.
    store.SETTINGS.find(name)
    with contextlib.ExitStack() as session_end:
        with sandbox_lock(name), contextlib.ExitStack() as after_start:
            launch = store.SETTINGS.ready(name)
            if faults := disks.faults(name, launch.sandbox.limits.disk):
                raise KeylessError(f"{name} does not start until site.yml has put limits.disk in force: {faults[0]}")
            gate_ports = jobs.gate_ports_of(name)
            directory = session_end.enter_context(sessions.opened(name))
            settings = {"srt.json": json.dumps(view.srt_settings(launch, gate_ports))}
            signals = jobs.write_job(directory / "inside", launch, argv, terminal, view.PLACES.workspace, settings)
            session_end.callback(os.close, signals)
            session_end.callback(_release_limits, name)
            session_end.callback(_undo_git_redirects, launch)
            entrance = cgroups.prepare(name, launch.sandbox.limits)
            descriptors = {}
            for bind in launch.binds:
                descriptors[bind] = trees.open_exactly(bind.source if bind.shared else os.path.realpath(bind.source))
                after_start.callback(os.close, descriptors[bind])
            options = view.layout(launch, descriptors, directory / "inside", directory / "scratch")
            (directory / "layout").write_bytes(b"".join(os.fsencode(word) + b"\0" for word in options))
            layout = after_start.enter_context((directory / "layout").open("rb")).fileno()
            for stream in set(streams):
                # So that the agent can open /dev/stdout and the like.
                os.fchown(stream, *launch.owner)
            command, passed = view.command(launch, layout, entrance.words), [layout, *descriptors.values()]
            env = {"PATH": SYSTEM_PATH, "HOME": "/nonexistent"}
            env[bridge.SOURCE_VARIABLE] = shares.source_address(gate_ports[0])
            confine = functools.partial(_confine, entrance.files, directory / "scratch", launch.sandbox.limits)
            process = jobs.spawn(launch, command, streams, confine, cwd="/", env=env, pass_fds=passed)
            session_end.callback(process.wait)
            session_end.callback(process.kill)
            sessions.begun(name, directory, process.pid)
        yield jobs.Session(process, signals)


def _confine(groups: Sequence[Path], temporary: Path, limits: Limits) -> None:
    scratch.mount(temporary, limits)
    for group in groups:
        group.write_text("0")
    # The operator's session keyring would be inherited, whatever the uid.
    if platform.machine() in _KEYCTL:
        ctypes.CDLL(None).syscall(_KEYCTL[platform.machine()], _JOIN_SESSION_KEYRING, None)


def _undo_git_redirects(launch: Launch) -> None:
    """`commondir` sends git to other settings and hooks, and a mount cannot guard a file that does not exist yet."""
    for repository in (str(one) for bind in launch.binds for one in binds.repositories_in(bind)):
        aside = f"commondir.disabled-{os.urandom(4).hex()}"
        with (
            trees.parent_of(Path("/"), f"{repository}/commondir") as (git, name),
            contextlib.suppress(FileNotFoundError),
        ):
            os.rename(name, aside, src_dir_fd=git, dst_dir_fd=git)
            sys.stderr.write(f"keyless: git was redirected to other settings, in {repository!r}. Review {aside}.\n")


def _release_limits(name: str) -> None:
    # Under the lock, or another launcher could lose the group between making and joining it. An empty one may stay.
    with contextlib.suppress(BlockingIOError), sandbox_lock(name, wait=False):
        cgroups.release(name)
