"""Rotate the logs of a directory, move the oldest lines to their history, and keep their indexes current."""

from __future__ import annotations

import ctypes
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

from . import history, index
from .layout import Log, logs_in

SECONDS_BETWEEN_ROUNDS = 2
#: Room that a log holds beyond its end, on Linux, so that lines are still written on a full disk.
RESERVED_BYTES = 1 << 20
_KEEP_SIZE = 1


def rotate(log: Log) -> None:
    # Made first: on a full disk the writer could not make it, and would log no more.
    empty = log.directory / f".{log.name}.empty"
    empty.touch(0o640)
    with log.locked():
        for number, path in [*log.rotated(), (0, log.current)]:
            path.rename(f"{log.current}.{number + 1}{'.gz' if path.suffix == '.gz' else ''}")
        empty.rename(log.current)


def _reserve_room(path: Path) -> None:
    """Best effort, since not every file system can."""
    if sys.platform == "linux":
        with path.open("ab") as file:
            end, more = ctypes.c_int64(file.tell()), ctypes.c_int64(RESERVED_BYTES)
            ctypes.CDLL(None).fallocate64(file.fileno(), _KEEP_SIZE, end, more)


class Keeper:
    def __init__(self, directory: Path, size: int, kept: int, reopen: Callable[[], object] = lambda: None) -> None:
        """`reopen` tells the logs' writer of a rotation."""
        self._directory, self.size, self.kept, self._reopen = directory, size, kept, reopen
        self._tended: dict[Log, tuple[int, int, int]] = {}
        self._complaints: dict[Log, str] = {}

    def round(self) -> None:
        for log in logs_in(self._directory):
            self.attempt(log, self._tend)

    def attempt(self, log: Log, step: Callable[[Log], None]) -> None:
        """One log's fault stops no other, and is told once."""
        try:
            step(log)
            self._complaints.pop(log, None)
        except (OSError, zlib.error) as error:
            if self._complaints.get(log) != str(error):
                self._complaints[log] = str(error)
                sys.stderr.write(f"{log.current} cannot be kept in order: {error}\n")

    def rotate_if_full(self, log: Log) -> None:
        if log.current.exists() and log.current.stat().st_size >= self.size:
            rotate(log)
            self._reopen()

    def surplus(self, log: Log) -> list[Path]:
        return [path for _number, path in log.rotated()[: -self.kept]]

    def _tend(self, log: Log) -> None:
        self.rotate_if_full(log)
        status = log.current.stat()
        # Its writer goes on in the rotated file until it has heard.
        rotated = Path(f"{log.current}.1")
        behind = rotated.stat().st_size if rotated.exists() else 0
        seen, before = (status.st_ino, status.st_size // index.BLOCK_BYTES, behind), self._tended.get(log)
        if before != seen:
            if before and before[:2] == seen[:2]:
                self._reopen()
            _reserve_room(log.current)
            index.update(log)
            for path in self.surplus(log):
                history.take_in(log, path)
                index.update(log)
            self._tended[log] = seen


def main(words: Sequence[str]) -> None:
    """DIRECTORY SQUIDS_OWN_LOG BYTES KEPT COMMAND..., where the command makes Squid open its logs again."""
    directory, own, size, kept, *command = words
    keeper = Keeper(Path(directory), int(size), int(kept), lambda: subprocess.run(command, check=False))

    def without_history(log: Log) -> None:
        keeper.rotate_if_full(log)
        for path in keeper.surplus(log):
            path.unlink()

    while True:
        keeper.round()
        keeper.attempt(Log(Path(own).parent, Path(own).stem), without_history)
        time.sleep(SECONDS_BETWEEN_ROUNDS)
