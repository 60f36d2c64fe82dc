"""How the command, the dispatcher and the runners tell each other about tasks. `keyless run` loads this file."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from ..._base import files, roots

RUN = roots.RUN / "tasks"
DISPATCHER_LOCK = RUN / ".dispatcher"
#: A named pipe, which the dispatcher reads.
BELL = RUN / ".bell"
#: Its time changes whenever a place may have come free.
NEWS = RUN / ".news"
#: Each task that a runner still has something to do for has a file here, which lasts through a reboot.
OPEN = roots.STATE / "open-tasks"
RECORDS = roots.TASKS
_CANCEL = ".cancel"


def make_places() -> None:
    files.write_all(files.outdated(files.directory(path, 0o700) for path in (RUN, OPEN)))


def ring() -> None:
    """Have the dispatcher look at the tasks now. One that does not run looks when it starts."""
    with contextlib.suppress(OSError):
        NEWS.touch()
    with contextlib.suppress(OSError), open(os.open(BELL, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as bell:
        bell.write(b"\0")


def open_names() -> list[str]:
    return [path.name for path in OPEN.glob("[!.]*") if path.suffix != _CANCEL]


def put_open(name: str) -> None:
    make_places()
    (OPEN / name).touch()


def close(name: str) -> None:
    for path in (OPEN / name, OPEN / f"{name}{_CANCEL}"):
        path.unlink(missing_ok=True)


def put_cancelled(name: str) -> None:
    put_open(name)
    (OPEN / f"{name}{_CANCEL}").touch()


def is_cancelled(name: str) -> bool:
    return (OPEN / f"{name}{_CANCEL}").exists()


def runner_lock(name: str) -> Path:
    """The runner and its children hold it, and it has the runner's process id."""
    return RUN / name


def has_runner(name: str) -> bool:
    return files.is_locked(runner_lock(name))


@contextlib.contextmanager
def using(name: str, *, alone: bool = False) -> Iterator[None]:
    """Each command in a task's copy holds it. `alone` is for deleting the copy, and raises BlockingIOError."""
    with contextlib.ExitStack() as stack:
        # The lock is the directory's, so that it needs no room on the disk.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            descriptor = os.open(RECORDS / os.path.basename(name), os.O_RDONLY | os.O_DIRECTORY)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB if alone else fcntl.LOCK_SH)
        yield
