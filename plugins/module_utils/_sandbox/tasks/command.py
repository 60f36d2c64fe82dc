"""Run the agent or the check in a task's copy, feed it, and write down what it prints."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from collections.abc import Callable, Sequence

from ..._model.sandbox import Unattended
from ..backend import Backend
from .steps import Step
from .transcript_file import Writer

TICK_SECONDS = 0.2
_GRACE_SECONDS = 5
_SECONDS_FOR_THE_REST = 2


def run(backend: Backend, name: str, what: Unattended, text: str, must_end: Callable[[], bool]) -> int:
    """Returns its status. `must_end` is asked all the time. When it says so, the command gets SIGTERM, then SIGKILL."""
    (stdin, feed), (output, stdout), (errors, stderr) = os.pipe(), os.pipe(), os.pipe()
    theirs = [stdin, stdout, stderr]
    step = Step(lambda: _in_the_sandbox(backend, name, what.command, theirs), [feed, output, errors])
    for descriptor in theirs:
        os.close(descriptor)
    # Apart, or a warning could land in the middle of a long event.
    streams = _Streams(feed, text.encode(), {output: Writer(name, what.output), errors: Writer(name, "text")})
    asked = None
    with contextlib.closing(streams):
        try:
            while not step.is_over():
                streams.carry(step.fileno())
                if must_end() and asked is None:
                    asked = time.monotonic()
                    step.ask_to_end()
                if asked is not None and time.monotonic() > asked + _GRACE_SECONDS:
                    step.kill()
        except BaseException:
            step.kill()
            raise
    return step.result()


def _in_the_sandbox(backend: Backend, name: str, argv: Sequence[str], streams: Sequence[int]) -> int:
    with backend.started(name, argv, streams, {}) as session:
        signal.signal(signal.SIGTERM, lambda *_signal: session.send_signal(signal.SIGTERM))
        for descriptor in streams:
            os.close(descriptor)
        return session.wait()


class _Streams:
    def __init__(self, feed: int, unfed: bytes, writers: dict[int, Writer]) -> None:
        os.set_blocking(feed, False)
        self._feeds, self._unfed, self._writers = [feed], unfed, writers

    def carry(self, *also_awaited: int) -> None:
        readable, writable, _broken = select.select([*self._writers, *also_awaited], self._feeds, [], TICK_SECONDS)
        if writable:
            self._feed()
        for descriptor in (each for each in readable if each in self._writers):
            if data := os.read(descriptor, 65536):
                self._writers[descriptor].write(data)
            else:
                self._close(descriptor)

    def _feed(self) -> None:
        try:
            self._unfed = self._unfed[os.write(self._feeds[0], self._unfed[:65536]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unfed = b""
        if not self._unfed:
            os.close(self._feeds.pop())

    def _close(self, descriptor: int) -> None:
        self._writers.pop(descriptor).close()
        os.close(descriptor)

    def close(self) -> None:
        """The command may have passed its streams on to a process that outlives it."""
        if self._feeds:
            os.close(self._feeds.pop())
        deadline = time.monotonic() + _SECONDS_FOR_THE_REST
        while self._writers and time.monotonic() < deadline:
            self.carry()
        for descriptor in list(self._writers):
            self._close(descriptor)
