"""Build a sandbox on Linux, for one job. Whatever cannot be put in force stops the start."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import json
import os
import platform
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._base import trees
from ..._base.commands import SYSTEM_PATH
from ..._base.locks import sandbox_lock
from ..._gate import shares
from ..._model.sandbox import Limits
from ..._sandbox import loopback
from ..workstation import jobs, sessions
from ..workstation.store import Launch
from . import bridge, cgroups, guards, scratch, sockets, view

_KEYCTL = {"x86_64": 250, "aarch64": 219}
_JOIN_SESSION_KEYRING = 1


def start(
    launch: Launch, job: Mapping[str, Any], streams: Sequence[int], session_end: contextlib.ExitStack
) -> tuple[jobs.Session, Path]:
    """Under the sandbox's lock. Returns the session's directory too."""
    name, gate_ports = launch.name, jobs.gate_ports_of(launch.name)
    with contextlib.ExitStack() as after_start:
        directory = session_end.enter_context(sessions.opened(name))
        job = {**job, "sockets": sockets.mode(launch), "host_ports": loopback.for_the_relay(launch.env)}
        settings = {"srt.json": json.dumps(view.srt_settings(launch, gate_ports, job["sockets"] != sockets.BANNED))}
        signals = jobs.write_job(directory / "inside", launch, job, settings)
        session_end.callback(os.close, signals)
        session_end.callback(_release_limits, name)
        session_end.enter_context(guards.watched(launch))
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
    return jobs.Session(process, signals), directory


def _confine(groups: Sequence[Path], temporary: Path, limits: Limits) -> None:
    scratch.mount(temporary, limits)
    for group in groups:
        group.write_text("0")
    # The operator's session keyring would be inherited, whatever the uid.
    if platform.machine() in _KEYCTL:
        ctypes.CDLL(None).syscall(_KEYCTL[platform.machine()], _JOIN_SESSION_KEYRING, None)


def _release_limits(name: str) -> None:
    # Under the lock, or another launcher could lose the group between making and joining it. An empty one may stay.
    with contextlib.suppress(BlockingIOError), sandbox_lock(name, wait=False):
        cgroups.release(name)
