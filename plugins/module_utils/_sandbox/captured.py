"""Run a command in a sandbox with nobody watching, and keep the end of its output."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from .._base import forks
from .._base.display import as_plain_text, printable
from .._base.errors import KeylessError
from .backend import Backend

_KEPT_BYTES = 4000


class Outcome(NamedTuple):
    #: Empty after a success.
    failure: str
    #: Safe to print.
    output: str = ""


def run(backend: Backend, name: str, argv: Sequence[str], seconds: int) -> Outcome:
    """In a child, since a launcher may wait for any process and end all that are below it."""
    return forks.side_by_side([lambda: _run(backend, name, argv, seconds)], 1)[0] or Outcome("was killed")


def _run(backend: Backend, name: str, argv: Sequence[str], seconds: int) -> Outcome:
    def give_up(*_signal: object) -> NoReturn:
        raise KeylessError(f"it was still running after {seconds} seconds")

    def keep_the_end() -> None:
        while data := os.read(output, 65536):
            end[:] = (end + data)[-_KEPT_BYTES:]

    (nothing, unused), (output, theirs), end = os.pipe(), os.pipe(), bytearray()
    reader = threading.Thread(target=keep_the_end, daemon=True)
    os.close(unused)
    try:
        with backend.started(name, argv, [nothing, theirs, theirs], {}) as session:
            os.close(theirs)
            signal.signal(signal.SIGALRM, give_up)
            signal.alarm(seconds)
            reader.start()
            status = session.wait()
        failure = f"ended with status {status}" if status else ""
    except (KeylessError, OSError) as error:
        failure = f"failed: {error}"
    signal.alarm(0)
    if reader.is_alive():
        reader.join(5)
    return Outcome(failure, printable(as_plain_text(end), keep="\n\t\\").strip())
