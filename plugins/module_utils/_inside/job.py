"""Run one command as the agent, pass signals on to it, and turn a death by signal into status 128 + N."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Callable
from typing import Any, NoReturn

from . import terminal


def run(job: dict[str, Any], signals: int, abandoned: Callable[[], None] = lambda: None) -> int:
    """Each byte from `signals` is the number of one. `abandoned` is called if they end before the command does."""
    _seed_home(job["env"]["HOME"], job["home_files"])
    child = os.fork()
    if child == 0:
        _become(job)
    threading.Thread(target=_pass_signals, args=(signals, child, abandoned), daemon=True).start()
    while True:
        # Any child, since this process may inherit the command's orphans.
        pid, waited = os.waitpid(-1, os.WUNTRACED)
        if pid == child and not os.WIFSTOPPED(waited):
            return terminal.status_of(waited)
        if pid == child:
            # Without a terminal, nobody stands by to resume it.
            os.killpg(child, signal.SIGCONT)


def _seed_home(home: str, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = os.path.join(home, name)
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "x", encoding="utf-8") as file:
                file.write(text)


def _become(job: dict[str, Any]) -> NoReturn:
    try:
        os.setsid()
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        terminal.take()
        os.chdir(job["directory"])
        os.execvpe(job["argv"][0], job["argv"], {**job["env"], "PWD": job["directory"]})
    except (OSError, ValueError) as error:
        os.write(2, f"keyless: {job['argv'][0]!r}: {getattr(error, 'strerror', error)}\n".encode())
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def _pass_signals(signals: int, child: int, abandoned: Callable[[], None]) -> None:
    with contextlib.suppress(ConnectionError):
        while number := os.read(signals, 1):
            try:
                os.killpg(child, number[0])
            except (ProcessLookupError, PermissionError):
                # It has no group of its own yet. A Mac gives EPERM for a group whose members have just ended.
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, number[0])
    abandoned()
