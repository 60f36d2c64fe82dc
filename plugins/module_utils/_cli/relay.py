"""Carry the operator's streams and signals to a sandbox, which never holds one of the operator's descriptors."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import select
import signal
import termios
import threading
import time
import tty
from collections.abc import Callable, Iterator
from typing import Any

from .._base.errors import KeylessError

_PASSED_ON = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2)
_OUTPUT_FLAGS, _LOCAL_FLAGS = 1, 3
# Also as kitty's and xterm's protocols spell it, which agents turn on.
_CONTROL_Z = (b"\x1a", b"\x1b[122;5", b"\x1b[27;5;122~")
_ALTERNATE_SCREEN = b"\x1b[?1049"
# The cursor shown, no reports of the mouse, focus or pastes, no keyboard protocol or colours, and a clear new line.
_PLAIN_TERMINAL = b"\x1b[?25h\x1b[?1000;1002;1003;1004;1006;2004l\x1b[<u\x1b[>4m\x1b[m\r\n\x1b[J"
_SECONDS_BETWEEN_LOOKS, _SECONDS_TO_STOP = 0.2, 5


class Relay:
    """Gives each standard stream a stand-in: a new terminal where it is one, and a pipe otherwise."""

    def __init__(self) -> None:
        self._terminals = [descriptor for descriptor in (1, 2, 0) if os.isatty(descriptor)]
        self._in_foreground = 0 in self._terminals and _is_foreground(0)
        self._interactive = self._in_foreground and 1 in self._terminals
        self._master = self._slave = -1
        self._outputs: list[tuple[int, int]] = []
        self._lost: OSError | None = None
        self._modes: list[Any] = termios.tcgetattr(0) if self._interactive else []
        self._may_suspend_until = 0.0
        self._on_alternate_screen = False
        if self._terminals:
            self._open_terminal()
        stdin, self._input = (self._slave, self._master) if self._in_foreground else os.pipe()
        stdout = self._output_for(1)
        # One pipe for both keeps their order.
        self.streams = [stdin, stdout, stdout if os.path.sameopenfile(1, 2) else self._output_for(2)]

    def _open_terminal(self) -> None:
        self._master, self._slave = os.openpty()
        modes = termios.tcgetattr(self._terminals[0])
        if not self._interactive:
            # The operator's terminal goes on echoing and ending lines.
            modes[_OUTPUT_FLAGS] &= ~termios.OPOST
            modes[_LOCAL_FLAGS] &= ~termios.ECHO
        termios.tcsetattr(self._slave, termios.TCSANOW, modes)
        self._copy_size()
        self._outputs.append((self._master, self._terminals[0]))

    def _output_for(self, descriptor: int) -> int:
        if descriptor in self._terminals:
            return self._slave
        reader, writer = os.pipe()
        self._outputs.append((reader, descriptor))
        return writer

    def _copy_size(self, *_signal: object) -> None:
        with contextlib.suppress(OSError):
            size = fcntl.ioctl(self._terminals[0], termios.TIOCGWINSZ, bytes(8))
            fcntl.ioctl(self._master, termios.TIOCSWINSZ, size)

    @contextlib.contextmanager
    def running(self, send_signal: Callable[[int], None]) -> Iterator[None]:
        """Relay until the block ends, and then until the sandbox's output is all delivered."""
        for descriptor in {*self.streams, self._slave} - {-1}:
            os.close(descriptor)
        for number in _PASSED_ON:
            # Under nohup, a hang-up is not meant for the agent either.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, lambda received, _frame: send_signal(received))
        if self._terminals:
            signal.signal(signal.SIGWINCH, self._copy_size)
            signal.signal(signal.SIGALRM, lambda *_signal: self._follow_a_stop(send_signal))
            signal.setitimer(signal.ITIMER_REAL, _SECONDS_BETWEEN_LOOKS, _SECONDS_BETWEEN_LOOKS)
        outputs = [threading.Thread(target=self._deliver, args=ends, daemon=True) for ends in self._outputs]
        with _raw_mode(self._modes) if self._interactive else contextlib.nullcontext():
            for thread in (*outputs, threading.Thread(target=self._feed, daemon=True)):
                thread.start()
            try:
                yield
            finally:
                signal.setitimer(signal.ITIMER_REAL, 0)
                for number in _PASSED_ON:
                    signal.signal(number, signal.SIG_DFL)
                for thread in outputs:
                    thread.join()
        if self._lost:
            raise KeylessError(f"The command's output could not all be written: {self._lost.strerror}.")

    def _follow_a_stop(self, send_signal: Callable[[int], None]) -> None:
        """If the command has stopped, stop too, until `fg`. Only after Ctrl-Z, or a sandbox could stop its launcher."""
        with contextlib.suppress(OSError, termios.error):
            # See _inside/terminal.py.
            foreground = os.tcgetpgrp(self._master)
            if foreground <= 0 or os.getsid(foreground) != foreground:
                return
            if self._interactive and time.monotonic() < self._may_suspend_until:
                self._may_suspend_until = 0
                termios.tcsetattr(0, termios.TCSADRAIN, self._modes)
                # Where no shell stands by, as in a window of `attach`, the kernel drops this.
                os.killpg(0, signal.SIGTSTP)
                tty.setraw(0, termios.TCSANOW)
                self._copy_size()
            send_signal(signal.SIGCONT)

    def _note_output(self, shown: bytes) -> None:
        if (entered := shown.rfind(_ALTERNATE_SCREEN + b"h")) != (left := shown.rfind(_ALTERNATE_SCREEN + b"l")):
            self._on_alternate_screen = entered > left

    def mend_terminal(self) -> bool:
        """After a command that was killed, or its screen would seem to be still there. False if there is none."""
        if self._interactive:
            with contextlib.suppress(OSError, termios.error):
                os.write(1, (_ALTERNATE_SCREEN + b"l") * self._on_alternate_screen + _PLAIN_TERMINAL)
                # What was typed for the agent must not reach the operator's shell.
                termios.tcflush(0, termios.TCIFLUSH)
        return self._interactive

    def _note_keys(self, typed: bytes) -> None:
        if any(spelling in typed for spelling in _CONTROL_Z):
            self._may_suspend_until = time.monotonic() + _SECONDS_TO_STOP

    def _deliver(self, source: int, target: int) -> None:
        error = _copy(source, target, self._note_output if source == self._master else len)
        if source == self._master:
            # If the operator's terminal is gone, the agent must not block on its output.
            with open(os.devnull, "wb") as nowhere:
                _copy(source, nowhere.fileno())
        else:
            os.close(source)
            # A reader that has had enough, such as head, is no failure.
            if error and error.errno != errno.EPIPE:
                self._lost = error

    def _feed(self) -> None:
        # A background job that reads its terminal is stopped.
        if self._in_foreground or 0 not in self._terminals:
            _copy(0, self._input, self._note_keys)
        with contextlib.suppress(OSError):
            if self._input == self._master:
                os.write(self._master, b"\x04")
            else:
                os.close(self._input)


def _is_foreground(terminal: int) -> bool:
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:
        # It is not our controlling terminal, so job control does not apply.
        return True


@contextlib.contextmanager
def _raw_mode(modes: list[Any]) -> Iterator[None]:
    tty.setraw(0, termios.TCSANOW)
    try:
        yield
    finally:
        with contextlib.suppress(termios.error):
            termios.tcsetattr(0, termios.TCSADRAIN, modes)


def _copy(source: int, target: int, note: Callable[[bytes], object] = len) -> OSError | None:
    """Until either side ends or fails. The operator's descriptors may be non-blocking."""
    try:
        while select.select([source], [], []) and (data := os.read(source, 65536)):
            note(data)
            while data:
                select.select([], [target], [])
                with contextlib.suppress(BlockingIOError):
                    data = data[os.write(target, data) :]
    except OSError as error:
        return error
    return None
