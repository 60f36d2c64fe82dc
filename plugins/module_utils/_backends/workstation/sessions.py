"""Running sessions. Each has a directory, which its launcher keeps locked."""

from __future__ import annotations

import contextlib
import os
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..._base import files, roots
from ..._base.commands import run, wait_until
from ..._base.errors import KeylessError
from ..._gate import brake
from ..._sandbox import resets
from ..._systems.macos import marks

DIRECTORY = roots.RUN / "sessions"


@contextlib.contextmanager
def opened(name: str, mode: int = 0o700) -> Iterator[Path]:
    """Call it under the sandbox's lock, and call `begun` before letting go."""
    resets.require_finished(name)
    files.write_all(files.outdated([files.directory(DIRECTORY, mode), files.directory(DIRECTORY / name, mode)]))
    for stale in set((DIRECTORY / name).iterdir()) - set(running(name)):
        files.remove(stale)
    session = Path(tempfile.mkdtemp(dir=DIRECTORY / name))
    session.chmod(mode)
    with files.locked(session / "lock"):
        try:
            yield session
        finally:
            files.remove(session)


def begun(name: str, session: Path, first: int | None = None) -> None:
    """`keyless stop` sets its mark and then looks for processes. In the opposite order here, one sees the other."""
    if first:
        (session / "next-pid").write_text(str(first))
        (session / "next-pid").rename(session / "pid")
    brake.require_off(name)


def running(name: str) -> list[Path]:
    return [each for each in (DIRECTORY / name).glob("*") if files.is_locked(each / "lock") or marks.members(each)]


def resident(name: str) -> dict[int, int]:
    """The sandbox's processes, each with its resident bytes."""
    own: set[int] = set()
    for session in running(name):
        first = files.read_text(session / "pid") or ""
        own.update(marks.members(session), [int(first)] if first else [])
    listing = run(["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="]).stdout if own else ""
    rows = [tuple(map(int, line.split())) for line in listing.splitlines()]
    while children := {pid for pid, parent, _size in rows if parent in own} - own:
        own |= children
    return {pid: 1024 * size for pid, _parent, size in rows if pid in own}


def end(name: str) -> None:
    """Kill every process of the sandbox, and wait until they are gone."""
    for session in running(name):
        if marks.is_marked(session):
            marks.end(session)
            continue
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            _kill(int((session / "pid").read_text()))


def _kill(first: int) -> None:
    # Its child is the namespace's init, which the kernel lets go only after all the others.
    processes = [first, *map(int, Path(f"/proc/{first}/task/{first}/children").read_text().split())]
    for pid in reversed(processes):
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    if not wait_until(lambda: all(map(_has_ended, processes)), 30):
        raise KeylessError(f"Process {first} of a sandbox does not end. It may be stuck on a file system.")


def _has_ended(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True
