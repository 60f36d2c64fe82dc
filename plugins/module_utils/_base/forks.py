"""Run jobs side by side, each in a process of its own. Threads would not do, since a job forks and waits."""

from __future__ import annotations

import contextlib
import multiprocessing
from collections.abc import Callable, Iterable
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar

T = TypeVar("T")


def side_by_side(jobs: Iterable[Callable[[], T]], at_once: int) -> list[T | None]:
    """The results in order, with None for a process that died. No process outlives its one job."""
    context = multiprocessing.get_context("fork")
    results: list[T | None] = []
    running: dict[Any, tuple[int, Any]] = {}

    def collect() -> None:
        ready: list[Any] = wait(list(running))
        for reader in ready:
            position, process = running.pop(reader)
            with reader, contextlib.suppress(EOFError):
                results[position] = reader.recv()
            process.join()

    try:
        for job in jobs:
            while len(running) >= at_once:
                collect()
            reader, writer = context.Pipe(duplex=False)
            with writer:
                process = context.Process(target=_work, args=(job, writer))
                process.start()
            running[reader] = len(results), process
            results.append(None)
    finally:
        while running:
            collect()
    return results


def _work(job: Callable[[], object], writer: Connection) -> None:
    try:
        writer.send(job())
    except KeyboardInterrupt:
        raise SystemExit(130) from None
