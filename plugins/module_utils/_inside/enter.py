"""The first program inside a sandbox. It runs as the agent, on its own, with the standard library only.

srt cuts its command off from the terminal and from signals, and reports a killed one as a success.
This gives the command a terminal, passes signals on, and turns a death by signal into status 128 + N.
"""

from __future__ import annotations

import contextlib
import fcntl
import json
import os
import signal
import sys
import termios
import threading
from typing import Any, NoReturn


def seed_home(home: str, files: dict[str, str]) -> None:
    for name, text in files.items():
        path = os.path.join(home, name)
        with contextlib.suppress(OSError):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "x", encoding="utf-8") as file:
                file.write(text)


def become(job: dict[str, Any]) -> NoReturn:
    try:
        os.setsid()
        terminal = next((descriptor for descriptor in (0, 1, 2) if os.isatty(descriptor)), None)
        if terminal is not None:
            fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
        for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}:
            signal.signal(number, signal.SIG_DFL)
        os.chdir(job["directory"])
        os.execvpe(job["argv"][0], job["argv"], {**job["env"], "PWD": job["directory"]})
    except OSError as error:
        os.write(2, f"keyless: {job['argv'][0]!r}: {error.strerror}\n".encode())
        os._exit(127 if isinstance(error, FileNotFoundError) else 126)


def pass_signals(pipe: int, child: int) -> None:
    while number := os.read(pipe, 1):
        try:
            os.killpg(child, number[0])
        except (ProcessLookupError, PermissionError):
            # It has no group of its own yet. A Mac gives EPERM for a group whose members have just ended.
            with contextlib.suppress(ProcessLookupError):
                os.kill(child, number[0])


def main(session: str) -> int:
    with open(os.path.join(session, "job.json"), encoding="utf-8") as file:
        job = json.load(file)
    pipe = os.open(os.path.join(session, "signals"), os.O_RDONLY)
    os.read(pipe, 1)
    seed_home(job["env"]["HOME"], job["home_files"])
    child = os.fork()
    if child == 0:
        become(job)
    threading.Thread(target=pass_signals, args=(pipe, child), daemon=True).start()
    while True:
        status = os.waitpid(child, os.WUNTRACED)[1]
        if not os.WIFSTOPPED(status):
            return 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        # No shell stands by to resume it.
        os.killpg(child, signal.SIGCONT)


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1]))
