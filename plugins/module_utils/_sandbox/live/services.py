"""One run of a declared service. Its log is on the host, where the sandbox cannot rewrite it or fill the disk."""

from __future__ import annotations

import os
import signal
import threading
import time
from pathlib import Path
from typing import NoReturn

from ..._base import files
from ..._base.errors import KeylessError
from ..backend import Backend
from . import marks, workers

_LOG_BYTES = 1 << 20
_NOT_STARTED = 125


def logs(name: str, service: str) -> list[Path]:
    """The older part, and then the one that is being written."""
    return [marks.LOGS / name / f"{service}.log{suffix}" for suffix in (".1", "")]


def _append(name: str, service: str, data: bytes) -> None:
    older, newer = logs(name, service)
    try:
        if newer.exists() and newer.stat().st_size > _LOG_BYTES:
            newer.replace(older)
        with open(os.open(newer, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb") as file:
            file.write(data)
    except OSError:
        # On a full disk the service matters more.
        return


def run(backend: Backend, name: str, service: str, command: str) -> int:
    def note(text: str) -> None:
        _append(name, service, f"[keyless {time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime())}] {text}\n".encode())

    def copy() -> None:
        while data := os.read(output, 65536):
            _append(name, service, data)

    def give_up(*_signal: object) -> NoReturn:
        raise KeylessError(f"killed, since it did not end within {workers.GRACE_SECONDS} seconds")

    def ask_to_end(*_signal: object) -> None:
        session.send_signal(signal.SIGTERM)
        signal.alarm(workers.GRACE_SECONDS)

    files.write_all(files.outdated(files.directory(path, 0o700) for path in (marks.LOGS, marks.LOGS / name)))
    # Many a watcher ends when its input does, so that stays open.
    (silence, _unused), (output, theirs) = os.pipe(), os.pipe()
    copier = threading.Thread(target=copy, daemon=True)
    # With a trap, the shell waits for its command to end in its own way.
    argv = ["bash", "-c", f"trap 'exit 143' TERM; {command}", service]
    note("starting")
    try:
        with backend.started(name, argv, [silence, theirs, theirs], {}) as session:
            os.close(theirs)
            signal.signal(signal.SIGALRM, give_up)
            signal.signal(signal.SIGTERM, ask_to_end)
            copier.start()
            workers.end_with_parent()
            status = session.wait()
            signal.alarm(0)
        copier.join(1)
    except (KeylessError, OSError) as error:
        note(str(error))
        return _NOT_STARTED
    note(f"ended with status {status}")
    return status
