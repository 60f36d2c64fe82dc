"""A task's transcript on the host, where the sandbox can neither rewrite it nor fill the disk with it."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from ..._base.display import printable
from . import record, transcript

#: After that, only the end of each command's output is kept.
MOST_BYTES = 4 << 20
END_BYTES = 128 << 10
#: An agent's event can hold a whole file.
LONGEST_LINE = 2 << 20
_LONGEST_ENTRY = 64 << 10


def path(name: str) -> Path:
    return record.directory(name) / "transcript.txt"


def note(name: str, text: str) -> None:
    """A line of the host's own."""
    _append(name, "".join(f"[keyless] {printable(line, keep=chr(92))}\n" for line in text.splitlines()))


def _append(name: str, text: str) -> None:
    # On a full disk the task matters more.
    with contextlib.suppress(OSError), open(path(name), "ab", opener=_for_root) as file:
        file.write(text.encode())


def _for_root(file: str, flags: int) -> int:
    return os.open(file, flags, 0o600)


class Writer:
    """For one stream of one command."""

    def __init__(self, name: str, output: str) -> None:
        self._name, self._output = name, output
        self._line, self._end, self._left_out = bytearray(), bytearray(), 0
        self._is_within_a_line = False

    def write(self, data: bytes) -> None:
        if self._end or self._is_full():
            self._keep_the_end(data)
            return
        *whole, rest = data.split(b"\n")
        self._show([self._taken(each) for each in whole])
        self._line += rest[: LONGEST_LINE - len(self._line)]

    def close(self) -> None:
        lines = bytes(self._end or self._line).split(b"\n")
        if self._left_out:
            note(self._name, f"The transcript is full, so {self._left_out:,} bytes of output are left out here.")
            # The first has lost its start.
            lines = lines[len(lines) > 2 :]
        self._show(lines if lines[-1] else lines[:-1])
        if self._is_within_a_line:
            _append(self._name, "\n")

    def _is_full(self) -> bool:
        with contextlib.suppress(OSError):
            return path(self._name).stat().st_size >= MOST_BYTES
        return False

    def _keep_the_end(self, data: bytes) -> None:
        self._end += self._taken(data)
        self._left_out += max(len(self._end) - END_BYTES, 0)
        del self._end[:-END_BYTES]

    def _taken(self, data: bytes) -> bytes:
        """With the line that was begun before it."""
        begun, self._line = bytes(self._line), bytearray()
        return begun + data

    def _show(self, lines: list[bytes]) -> None:
        entries = (transcript.readable(self._output, line) for line in lines)
        cut = (one if len(one) <= _LONGEST_ENTRY else f"{one[:_LONGEST_ENTRY]} (cut)\n" for one in entries)
        if text := "".join(cut):
            _append(self._name, text)
            self._is_within_a_line = not text.endswith("\n")
