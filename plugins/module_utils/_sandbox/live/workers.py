"""A holder's children. Each is a process, since a job enters namespaces, forks and waits."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from multiprocessing.process import BaseProcess

from ..._base.errors import KeylessError
from ..._base.records import Json

#: For a service to end by itself.
GRACE_SECONDS = 10
_SECONDS_TO_FAIL = 1.5
_LONGEST_PAUSE = 30


class Worker:
    """A job that is started again when it ends: after a second, or later if it keeps ending soon."""

    def __init__(self, job: Callable[[], int], purpose: object) -> None:
        self._job, self.purpose = job, purpose
        self.process: BaseProcess | None = None
        self._began = self._due = self._pause = 0.0
        self._starts = 0
        self._status: int | None = None

    def start(self) -> None:
        self.process = multiprocessing.get_context("fork").Process(target=self._work)
        self.process.start()
        self._began, self._starts = time.monotonic(), self._starts + 1

    def _work(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        raise SystemExit(self._job())

    def is_running(self) -> bool:
        if self.process and (status := self.process.exitcode) is not None:
            self.process.close()
            self.process, self._status, now = None, status if status >= 0 else 128 - status, time.monotonic()
            self._pause = 1 if now - self._began > _LONGEST_PAUSE else min(2 * self._pause or 1, _LONGEST_PAUSE)
            self._due = now + self._pause
        return self.process is not None

    def is_due(self, at_once: bool) -> bool:
        return not self.is_running() and (at_once or time.monotonic() >= self._due)

    def is_new(self) -> bool:
        return self.is_running() and time.monotonic() - self._began < _SECONDS_TO_FAIL

    def summary(self) -> Json:
        ended = "has not started" if self._status is None else f"ended with status {self._status}"
        state = "runs" if self.is_running() else ended
        restarts = max(self._starts - 1, 0)
        return {"running": state == "runs", "state": state, "restarts": restarts, "last_status": self._status}


def stop_all(workers: Sequence[Worker], meanwhile: Callable[[], object] = lambda: None) -> None:
    running = [worker.process for worker in workers if worker.process]
    for process in running:
        process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS + 5
    for process in running:
        process.join(0.5)
        while process.is_alive() and time.monotonic() < deadline:
            with contextlib.suppress(KeylessError, OSError):
                meanwhile()
            process.join(0.5)
        process.kill()
        process.join()


def end_with_parent() -> None:
    """This process gets SIGTERM when its parent is gone."""
    parent = os.getppid()

    def watch() -> None:
        while os.getppid() == parent != 1:
            time.sleep(1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
