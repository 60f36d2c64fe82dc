"""Give a command its terminal as a shell would, so that Ctrl-Z can stop it.

The kernel drops Ctrl-Z for the first process of a session. So that process stays behind as a leader. While the command
is stopped, the leader holds the terminal's foreground, which the relay can see from the other end.
"""

from __future__ import annotations

import contextlib
import fcntl
import os
import signal
import termios
from typing import NoReturn

_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)


def status_of(waited: int) -> int:
    """As a shell reports it."""
    return 128 + os.WTERMSIG(waited) if os.WIFSIGNALED(waited) else os.WEXITSTATUS(waited)


def take() -> None:
    """Call it as the leader of a new session. With a terminal among the standard streams, it returns in a child."""
    terminal = next((descriptor for descriptor in (0, 1, 2) if os.isatty(descriptor)), None)
    if terminal is None:
        return
    fcntl.ioctl(terminal, termios.TIOCSCTTY, 0)
    # A process in the background may then move the foreground, and no signal comes before its handler.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGTTOU, *_PASSED_ON))
    if command := os.fork():
        _lead(terminal, command)
    os.setpgid(0, 0)
    os.tcsetpgrp(terminal, os.getpid())
    signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _lead(terminal: int, command: int) -> NoReturn:
    def pass_on(number: int, _frame: object) -> None:
        with contextlib.suppress(OSError):
            os.killpg(command, number)

    def resume(number: int, frame: object) -> None:
        with contextlib.suppress(OSError):
            if os.tcgetpgrp(terminal) == os.getpid():
                os.tcsetpgrp(terminal, command)
        pass_on(number, frame)

    # Whoever started this process may wait for a pipe of theirs to close.
    os.closerange(3, 4096)
    with contextlib.suppress(OSError):
        os.setpgid(command, command)
    for number in _PASSED_ON:
        signal.signal(number, pass_on)
    signal.signal(signal.SIGCONT, resume)
    signal.signal(signal.SIGTSTP, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _PASSED_ON)
    while os.WIFSTOPPED(waited := os.waitpid(command, os.WUNTRACED)[1]):
        with contextlib.suppress(OSError):
            os.tcsetpgrp(terminal, os.getpid())
    os._exit(status_of(waited))
