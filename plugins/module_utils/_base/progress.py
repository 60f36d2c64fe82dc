"""One line that says what a long step is doing. It is drawn only for a person at a terminal, and wiped afterwards."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass

_QUIET_SECONDS = 0.5
_REDRAW_SECONDS = 0.2


@dataclass
class _Line:
    terminal: int | None = None
    title: str = ""
    files: int = 0


_line = _Line()


def show_on(descriptor: int) -> None:
    if os.isatty(descriptor) and os.environ.get("TERM") != "dumb":
        _line.terminal = descriptor


def count() -> None:
    _line.files += 1


@contextlib.contextmanager
def step(title: str) -> Iterator[None]:
    """Print nothing in the block. An inner step takes the line over while it lasts."""
    outer, done = _line.title, threading.Event()
    painter = threading.Thread(target=_paint, args=(_line.terminal, done), daemon=True)
    _line.title, _line.files = title, 0
    if paints := _line.terminal is not None and not outer:
        painter.start()
    try:
        yield
    finally:
        done.set()
        if paints:
            painter.join()
        _line.title, _line.files = outer, 0


def _paint(terminal: int, done: threading.Event) -> None:
    began = time.monotonic()
    if done.wait(_QUIET_SECONDS):
        return
    with contextlib.suppress(OSError):
        while not done.is_set():
            files = f"{_line.files:,} files, " if _line.files else ""
            text = f"{_line.title}: {files}{time.monotonic() - began:.0f} s"
            # A line that wraps cannot be drawn over.
            os.write(terminal, f"\r{text[: (os.get_terminal_size(terminal).columns or 80) - 1]}\x1b[K".encode())
            done.wait(_REDRAW_SECONDS)
        os.write(terminal, b"\r\x1b[K")
