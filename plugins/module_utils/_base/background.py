"""Do one job in a child process, while this one does another. A thread would share the interpreter and the uid."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Callable, Iterator
from typing import NoReturn

from .errors import KeylessError

Warn = Callable[[str], None]


@contextlib.contextmanager
def meanwhile(job: Callable[[Warn], object], warn: Warn) -> Iterator[None]:
    """The block ends when both are done. The child shares this process's locks, so they hold if only this is killed."""
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        _work(job, writer)
    os.close(writer)
    with open(reader, "rb") as pipe:
        try:
            yield
        finally:
            report = pipe.readline()
            os.waitpid(child, 0)
    if not report.endswith(b"\n"):
        raise KeylessError("A process that was doing part of this ended without an answer.")
    warnings, failure = json.loads(report)
    for warning in warnings:
        warn(warning)
    if failure is not None:
        raise KeylessError(failure)


def _work(job: Callable[[Warn], object], writer: int) -> NoReturn:
    warnings: list[str] = []
    failure = None
    try:
        try:
            job(warnings.append)
        except Exception as error:
            failure = str(error) if isinstance(error, (KeylessError, OSError)) else repr(error)
        with open(writer, "w") as pipe:
            pipe.write(json.dumps([warnings, failure]) + "\n")
    finally:
        os._exit(0)
