"""Find and end a session's processes. macOS has no PID namespace, and a daemon outlives its parent.

So each session runs with a group number of its own, which no file has and no unprivileged process can shed.
"""

from __future__ import annotations

import contextlib
import grp
import os
import secrets
import signal
from pathlib import Path

from ..._base import files
from ..._base.commands import run, wait_until
from ..._base.errors import KeylessError

# Local accounts have far lower numbers.
_NUMBERS = range(2_000_000_000, 2_100_000_000)


def assign(session: Path) -> int:
    while True:
        number = secrets.choice(_NUMBERS)
        try:
            grp.getgrgid(number)
        except KeyError:
            if not _processes(number):
                files.write(files.Entry(session / "group", str(number), 0o600))
                return number


def is_marked(session: Path) -> bool:
    return (session / "group").exists()


def members(session: Path) -> list[int]:
    text = files.read_text(session / "group") or ""
    return _processes(int(text)) if text.isdigit() and int(text) in _NUMBERS else []


def end(session: Path) -> None:
    def none_left() -> bool:
        found = members(session)
        for pid in found:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return not found

    if not wait_until(none_left, 30):
        raise KeylessError(f"These processes of a sandbox do not end: {members(session)[:10]}")


def in_any_session() -> list[int]:
    return [pid for pid, group in _groups().items() if group in _NUMBERS]


def _processes(group: int) -> list[int]:
    return [pid for pid, found in _groups().items() if found == group]


def _groups() -> dict[int, int]:
    """The real group of each living process."""
    listing = run(["ps", "-A", "-o", "pid=", "-o", "rgid=", "-o", "state="]).stdout
    rows = (line.split() for line in listing.splitlines())
    return {int(pid): int(gid) for pid, gid, *state in rows if gid.isdigit() and not "".join(state).startswith("Z")}
