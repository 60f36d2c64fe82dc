"""Read a log while it is written and rotated, in constant memory."""

from __future__ import annotations

import contextlib
import fcntl
import os
import re
import resource
import time
from collections.abc import Iterator
from pathlib import Path

from . import index
from .layout import Log, Part, opened

_HOURS_IN_A_DAY = 24


class Reading(contextlib.ExitStack):
    """The log as it was at one moment, without the files that ended before `since`."""

    def __init__(self, log: Log, since: float = 0) -> None:
        super().__init__()
        self._log, self._position, self._began = log, 0, int(time.time()) - 1
        self._closed_hours: list[Path] = []
        #: Oldest first: the last day or so of the history, and all that is newer.
        self.parts: list[Part] = []
        self._newest: Part | None = None
        self._followed = self.enter_context(contextlib.ExitStack())
        if log.directory.exists():
            with log.locked(fcntl.LOCK_SH):
                paths = [path for path in log.paths() if path == log.current or path.stat().st_mtime >= since]
                # There can be thousands, and they change no more. So each is opened in its turn.
                self._closed_hours = [path for path in paths if path.parent == log.history][: -_HOURS_IN_A_DAY - 2]
                _allow_open_files(len(paths) - len(self._closed_hours))
                self.parts = [self.enter_context(opened(path)) for path in paths[len(self._closed_hours) :]]
                self._newest = self.parts[-1] if log.current in paths else None

    def lines(self) -> Iterator[bytes]:
        for path in self._closed_hours:
            with opened(path) as part:
                yield from (line for chunk in index.chunks(part) for line in chunk.split(b"\n"))
        for part in self.parts:
            for chunk in index.chunks(part):
                self._position += len(chunk) if part is self._newest else 0
                yield from chunk.split(b"\n")

    def new_lines(self) -> Iterator[bytes]:
        """Those added since `lines` or the last call, across rotations too."""
        while following := self._open_the_next():
            yield from self._rest_of_the_newest()
            self._followed.close()
            self._followed.push(following[0])
            self._newest, self._position = following[1], 0
        yield from self._rest_of_the_newest()

    def _open_the_next(self) -> tuple[contextlib.ExitStack, Part] | None:
        """Squid writes on in the old file for a moment, so the next one counts only when it has begun."""
        if not self._log.directory.exists():
            return None
        with self._log.locked(fcntl.LOCK_SH):
            paths = [*(path for _number, path in self._log.rotated()), *filter(Path.exists, [self._log.current])]
            inodes, own = [path.stat().st_ino for path in paths], self._newest.status if self._newest else None
            if own and own.st_ino in inodes:
                later = paths[inodes.index(own.st_ino) + 1 :]
            else:
                later = [path for path in paths if path.stat().st_mtime >= (own.st_mtime if own else self._began)]
            path, holder = next((path for path in later if path.stat().st_size), None), contextlib.ExitStack()
            return (holder, holder.enter_context(opened(path))) if path else None

    def _rest_of_the_newest(self) -> Iterator[bytes]:
        if self._newest:
            self._newest = self._newest._replace(status=os.fstat(self._newest.file.fileno()))
            if self._newest.status.st_size < self._position:
                self._position = 0
            for chunk in index.chunks(self._newest, self._position):
                self._position += len(chunk)
                yield from chunk.split(b"\n")

    def last_match(self, needle: bytes, *patterns: bytes) -> bytes:
        """The newest text that any of the patterns matches. Each holds `needle`, which is quicker to look for."""
        for part in reversed(self.parts):
            last = b""
            for chunk in (chunk for chunk in index.chunks(part, size=1 << 20) if needle in chunk):
                found = (one for pattern in patterns for one in re.finditer(pattern, chunk))
                last = newest[0] if (newest := max(found, key=lambda one: one.start(), default=None)) else last
            if last:
                return last
        return b""


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < 2 * count + 64:
        resource.setrlimit(resource.RLIMIT_NOFILE, (2 * count + 64, hard))
