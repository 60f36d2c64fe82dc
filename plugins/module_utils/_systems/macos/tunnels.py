"""End single connections to the gate. macOS cannot close another process's socket, so that process is ended."""

from __future__ import annotations

import contextlib
import os
import re
import signal
from collections.abc import Collection

from ..._base.commands import find_program, run, wait_until
from . import marks

# The client's port and the gate's.
Ends = tuple[int, int]
_SECONDS_TO_LEAVE = 3


def end_holders(connections: Collection[Ends]) -> list[int]:
    """Best effort, and only within sandboxes. Returns the processes that were signalled."""
    signalled = set()
    for number in (signal.SIGTERM, signal.SIGKILL):
        for pid in _holders(connections):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
                signalled.add(pid)
        if wait_until(lambda: not _holders(connections), _SECONDS_TO_LEAVE):
            break
    return sorted(signalled)


def _holders(connections: Collection[Ends]) -> set[int]:
    held = held_by(marks.in_any_session() if connections else [])
    return {pid for pid, some in held.items() if not some.isdisjoint(connections)}


def held_by(processes: Collection[int]) -> dict[int, set[Ends]]:
    """Their connections to loopback."""
    if not processes or not find_program("lsof"):
        return {}
    # Its status is 1 whenever one of the processes has no such socket.
    listing = run(["lsof", "-nPw", "-a", "-p", ",".join(map(str, processes)), "-iTCP", "-Fpn"], check=False).stdout
    found: dict[int, set[Ends]] = {}
    pid = None
    for line in listing.splitlines():
        if re.fullmatch(r"p\d+", line):
            pid = int(line[1:])
        elif pid and (ends := re.fullmatch(r"n\S+:(\d+)->\S*127\.0\.0\.1\]?:(\d+)", line)):
            found.setdefault(pid, set()).add((int(ends[1]), int(ends[2])))
    return found
