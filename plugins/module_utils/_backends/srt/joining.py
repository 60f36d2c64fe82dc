"""Start a command on Linux: in the live sandbox if there is one, and otherwise in one of its own.

What a join does not need is imported late.
"""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..._base import roots
from ..._base.errors import KeylessError
from ..._base.locks import holds_sandbox_lock, require_no_setup, sandbox_lock
from ..._gate import brake
from ..._sandbox import resets
from ..._sandbox.backend import Session
from ..._sandbox.live import marks
from ..workstation import disks, jobs, store
from ..workstation.store import Launch
from . import guards

WORKSPACE = "/workspace"
_PATIENCE_SECONDS = 60


class Joined(NamedTuple):
    """The other end is _inside/serve.py."""

    connection: socket.socket

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(OSError):
            self.connection.send(bytes([number]), socket.MSG_DONTWAIT)

    def wait(self) -> int:
        with contextlib.suppress(ConnectionError):
            if status := self.connection.recv(1):
                return status[0]
        return 128 + signal.SIGKILL


def door(name: str) -> Path:
    return marks.place(name, "door")


def live_session(name: str) -> Path:
    """A link to its directory."""
    return marks.place(name, "session")


def ready(name: str) -> Launch:
    launch = store.SETTINGS.ready(name)
    resets.require_finished(name)
    if faults := disks.faults(name, launch.sandbox.limits.disk):
        raise KeylessError(f"{name} does not start until site.yml has put limits.disk in force: {faults[0]}")
    return launch


@contextlib.contextmanager
def started(name: str, argv: Sequence[str], streams: Sequence[int], terminal: Mapping[str, str]) -> Iterator[Session]:
    # The name becomes that of a lock's file.
    store.SETTINGS.find(name)
    require_no_setup(name)
    # The holder needs that lock to bring it up.
    may_wait, deadline = not holds_sandbox_lock(name), time.monotonic() + _PATIENCE_SECONDS
    session: Session | None = None
    with contextlib.ExitStack() as session_end:
        while session is None:
            with sandbox_lock(name):
                launch = ready(name)
                job = jobs.describe(launch, argv, terminal, WORKSPACE)
                session = _join(launch, job, streams, session_end)
                if session is None and not (may_wait and marks.is_wanted(launch.sandbox, lives_on=False)):
                    from . import launcher

                    session = launcher.start(launch, job, streams, session_end)[0]
            if session is None:
                _wait_for_the_holder(name, deadline)
        yield session


def _join(launch: Launch, job: Mapping[str, Any], streams: Sequence[int], end: contextlib.ExitStack) -> Joined | None:
    if not (connection := knock(launch.name)):
        return None
    end.enter_context(connection)
    if launch.sandbox.limits.memory or launch.sandbox.limits.processes:
        from . import cgroups

        cgroups.prepare(launch.name, launch.sandbox.limits)
    jobs.gate_ports_of(launch.name)
    end.enter_context(marks.joined(launch.name))
    end.enter_context(guards.watched(launch))
    guards.renew(launch, live_session(launch.name))
    session = hand_over(connection, launch, job, streams)
    brake.require_off(launch.name)
    return session


def knock(name: str) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(_PATIENCE_SECONDS)
    if connection.connect_ex(str(door(name))) == 0:
        return connection
    connection.close()
    return None


def hand_over(connection: socket.socket, launch: Launch, job: Mapping[str, Any], streams: Sequence[int]) -> Joined:
    for stream in set(streams):
        # So that the agent can open /dev/stdout and the like.
        os.fchown(stream, *launch.owner)
    with contextlib.suppress(OSError):
        socket.send_fds(connection, [b"\0"], streams)
        connection.sendall(json.dumps(job).encode() + b"\n")
        if connection.recv(1):
            connection.settimeout(None)
            return Joined(connection)
    name = launch.name
    raise KeylessError(
        f"{name} is up, but did not take the command. It may be at its limits. "
        f"`keyless down {name}` and `keyless up {name}` start it anew."
    )


def _wait_for_the_holder(name: str, deadline: float) -> None:
    jobs.gate_ports_of(name)
    is_held = marks.is_held(name)
    if time.monotonic() > deadline or not (is_held or marks.is_attached(name) or marks.place(name, "holder").exists()):
        report = marks.REPORT.load(marks.place(name, "report.json")) if is_held else None
        cause = " ".join(report["problems"] if report else ())
        raise KeylessError(f"{name} should be up, and is not. {cause or f'Run `keyless up {name}`, or site.yml.'}")
    if not is_held and marks.is_attached(name):
        # The shell ends at once, so the holder is no child of this window.
        command = ["sh", "-c", '"$@" </dev/null >/dev/null 2>&1 &', "sh", str(roots.COMMAND)]
        subprocess.run([*command, "--hold", name, "--while-attached"], cwd="/", start_new_session=True, check=True)
        time.sleep(0.4)
    time.sleep(0.1)
