"""The service that starts a runner for each task whose turn it is, and for each whose runner has died."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable

from ..._base import files, roots
from ..._base.errors import KeylessError
from ..._gate import register
from ..installation import STAMP
from . import marks, record
from .record import Task

_SECONDS_WHEN_BUSY = 1
_SECONDS_WHEN_IDLE = 30
_LONGEST_PAUSE = 8
_LONGEST_PAUSE_AFTERWARDS = 300


def due(tasks: Iterable[Task], has_place: Callable[[str], bool], is_cancelled: Callable[[str], bool]) -> list[str]:
    """Of the open tasks, those that need a runner. Only the first in each template's line may look for a place."""
    names, lines = [], set()
    for task in sorted(tasks, key=record.turn):
        if task.state != "queued" or has_place(task.name) or is_cancelled(task.name):
            names.append(task.name)
        elif task.template not in lines:
            lines.add(task.template)
            names.append(task.name)
    return names


class Dispatcher:
    def __init__(self) -> None:
        self._children: dict[str, subprocess.Popen[bytes]] = {}
        #: For each task, when it may next get a runner, and the pause after that one.
        self._pauses: dict[str, tuple[float, float]] = {}
        self._complaints: set[str] = set()

    def round(self) -> bool:
        """Returns whether any task is open."""
        self._collect()
        tasks, faults = record.read(marks.open_names())
        for fault in faults:
            self.complain(fault)
        self._pauses = {task.name: self._pauses[task.name] for task in tasks if task.name in self._pauses}
        unended = {task.name for task in tasks if task.outcome is None}
        for name in due(tasks, register.has, marks.is_cancelled):
            earliest, pause = self._pauses.get(name, (0, 0))
            if name not in self._children and time.monotonic() >= earliest and not marks.has_runner(name):
                self._children[name] = subprocess.Popen(
                    [str(roots.COMMAND), "--run-task", name], stdin=subprocess.DEVNULL, start_new_session=True
                )
                longest = _LONGEST_PAUSE if name in unended else _LONGEST_PAUSE_AFTERWARDS
                self._pauses[name] = time.monotonic() + pause, min(2 * pause or 1, longest)
        return bool(tasks)

    def _collect(self) -> None:
        self._children = {name: child for name, child in self._children.items() if child.poll() is None}
        # Also those that it started before it took up new code.
        with contextlib.suppress(ChildProcessError):
            while not self._children and os.waitpid(-1, os.WNOHANG)[0]:
                pass

    def complain(self, text: str) -> None:
        if text not in self._complaints:
            self._complaints.add(text)
            sys.stderr.write(f"{text}\n")


def dispatch() -> int:
    marks.make_places()
    release, dispatcher = files.read_text(STAMP), Dispatcher()
    with files.locked(marks.DISPATCHER_LOCK):
        with contextlib.suppress(FileExistsError):
            os.mkfifo(marks.BELL, 0o600)
        bell = os.open(marks.BELL, os.O_RDWR | os.O_NONBLOCK)
        # The end of a runner rings it too.
        signal.signal(signal.SIGCHLD, lambda *_signal: None)
        signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        while files.read_text(STAMP) == release and marks.BELL.exists():
            try:
                is_busy = dispatcher.round()
            except (KeylessError, OSError) as error:
                dispatcher.complain(str(error))
                is_busy = True
            if select.select([bell], [], [], _SECONDS_WHEN_BUSY if is_busy else _SECONDS_WHEN_IDLE)[0]:
                os.read(bell, 65536)
    # As the same process, so that the service manager leaves the runners alone.
    os.execv(roots.COMMAND, [str(roots.COMMAND), "--dispatch"])
