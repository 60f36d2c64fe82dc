"""One step of a task, in a child of the runner, so that the runner can end it whatever it is doing.

A launcher also needs a process of its own, since it may wait for any child and end all that are below it.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Generic, TypeVar

from ..._base.errors import KeylessError

T = TypeVar("T")


class Killed(KeylessError):
    pass


class Step(Generic[T]):
    """It ends with the runner. `select` finds it readable when `result` is ready."""

    def __init__(self, job: Callable[[], T], not_inherited: Sequence[int] = ()) -> None:
        self._line, theirs = multiprocessing.Pipe()
        with theirs:
            self._process = multiprocessing.get_context("fork").Process(
                target=self._work, args=(job, theirs, not_inherited)
            )
            self._process.start()

    def _work(self, job: Callable[[], T], line: Connection, not_inherited: Sequence[int]) -> None:
        def end_with_the_runner() -> None:
            with contextlib.suppress(EOFError, OSError):
                line.recv()
            os.killpg(0, signal.SIGKILL)

        os.setpgid(0, 0)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        self._line.close()
        for descriptor in not_inherited:
            os.close(descriptor)
        threading.Thread(target=end_with_the_runner, daemon=True).start()
        try:
            line.send(job())
        except (KeylessError, OSError) as error:
            line.send(error)
        except Exception as error:
            # A fault of ours must not pass for a kill, after which the step is tried again.
            line.send(KeylessError(f"keyless itself failed, with {error!r}. The log of keyless-tasks has more."))
            raise

    def fileno(self) -> int:
        return self._line.fileno()

    def is_over(self, within: float = 0) -> bool:
        return self._line.poll(within)

    def ask_to_end(self) -> None:
        self._process.terminate()

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid or 0, signal.SIGKILL)
        self._process.kill()

    def result(self) -> T:
        """What the job has returned or raised."""
        try:
            answer: T | Exception = self._line.recv()
        except (EOFError, ConnectionError):
            answer = Killed("A process of its runner was killed.")
        self._process.join()
        self._line.close()
        if isinstance(answer, Exception):
            raise answer
        return answer
