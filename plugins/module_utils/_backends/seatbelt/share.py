"""A sandbox's share of the gate on a Mac. Squid cannot tell its callers apart there, so each launcher keeps count."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from ..._base.errors import KeylessError
from ..._gate.shares import CONNECTIONS
from ..._systems.macos import marks, tunnels
from ..workstation import sessions

_SECONDS_BETWEEN_COUNTS = 3


def to_end(held: Mapping[int, Collection[tunnels.Ends]], ports: Collection[int]) -> list[int]:
    """The largest holders, until the rest are within the share. Processes can hold one connection together."""
    left = {pid: {ends for ends in some if ends[1] in ports} for pid, some in held.items()}
    ended = []
    while len(set().union(*left.values())) > CONNECTIONS:
        ended.append(max(left, key=lambda pid: len(left[pid])))
        del left[ended[-1]]
    return ended


def _enforce(name: str, session: Path, ports: Collection[int]) -> None:
    members = {each: marks.members(each) for each in sessions.running(name)}
    excess = to_end(tunnels.held_by([pid for some in members.values() for pid in some]), ports)
    # Another session's launcher ends its own, and so tells the right terminal.
    for pid in (pid for pid in excess if pid in members.get(session, ())):
        sys.stderr.write(
            f"keyless: {name} has over {CONNECTIONS} connections to the gate, so process {pid} is ended.\n"
        )
        os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def enforced(name: str, session: Path, ports: Collection[int]) -> Iterator[None]:
    is_over = threading.Event()

    def watch() -> None:
        while not is_over.wait(_SECONDS_BETWEEN_COUNTS):
            with contextlib.suppress(KeylessError, OSError):
                _enforce(name, session, ports)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        is_over.set()
