"""The files of one log. Oldest first, they are history/NAME/HOUR.gz, then NAME.log.N down to 1, then NAME.log."""

from __future__ import annotations

import contextlib
import fcntl
import gzip
import io
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Part(NamedTuple):
    """An open file of a log. It keeps its lines through a rotation."""

    file: io.BufferedIOBase
    status: os.stat_result
    is_compressed: bool


@contextlib.contextmanager
def opened(path: Path) -> Iterator[Part]:
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        is_compressed = path.suffix == ".gz"
        yield Part(gzip.GzipFile(fileobj=file) if is_compressed else file, os.fstat(file.fileno()), is_compressed)


class Log(NamedTuple):
    directory: Path
    name: str

    @property
    def current(self) -> Path:
        return self.directory / f"{self.name}.log"

    @property
    def history(self) -> Path:
        return self.directory / "history" / self.name

    @property
    def index_file(self) -> Path:
        return self.directory / f".{self.name}.index"

    def rotated(self) -> list[tuple[int, Path]]:
        """Oldest first, each with its number. The first release compressed them."""
        paths = self.directory.glob(f"{self.name}.log.*")
        numbered = ((re.search(r"\.log\.([0-9]+)(\.gz)?$", path.name), path) for path in paths)
        return sorted(((int(found[1]), path) for found, path in numbered if found), reverse=True)

    def hours(self) -> list[Path]:
        return sorted(self.history.glob("[0-9]*.gz"))

    def paths(self) -> list[Path]:
        return [*self.hours(), *(path for _number, path in self.rotated()), *filter(Path.exists, [self.current])]

    @contextlib.contextmanager
    def locked(self, how: int = fcntl.LOCK_EX) -> Iterator[None]:
        """Files are renamed under it. It is the directory's, so that it needs no room on the disk."""
        descriptor = os.open(self.directory, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, how)
            yield
        finally:
            os.close(descriptor)


def logs_in(directory: Path) -> list[Log]:
    return [Log(directory, path.stem) for path in sorted(directory.glob("*.log"))]
