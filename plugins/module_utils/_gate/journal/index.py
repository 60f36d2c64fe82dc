"""What each block of a log holds, so that a day's refusals can be counted without reading them.

The index is only a short cut. Whatever it lacks is read from the log.
"""

from __future__ import annotations

import contextlib
import gzip
import json
import os
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from . import lines
from .layout import Log, Part, opened

BLOCK_BYTES = 1 << 16
#: How far back it reaches.
SECONDS = 25 * 3600
_FORMAT = 1


class Block(NamedTuple):
    start: int
    end: int
    first: float
    last: float
    refusals: int

    def read(self, part: Part) -> bytes:
        part.file.seek(self.start)
        return part.file.read(self.end - self.start)


Index = Mapping[str, Sequence[Block]]


def chunks(part: Part, start: int = 0, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Whole lines, as far as the file reached when it was opened."""
    # A compressed file may have been cut short or damaged, as by a full disk.
    with contextlib.suppress(EOFError, zlib.error, gzip.BadGzipFile):
        part.file.seek(start)
        while (part.is_compressed or start < part.status.st_size) and (chunk := part.file.read(size)):
            chunk += b"" if chunk.endswith(b"\n") else part.file.readline(size)
            start += len(chunk)
            yield chunk if len(chunk) >= 2 * size else chunk[: chunk.rfind(b"\n") + 1]


def _key(part: Part) -> str:
    """It outlasts a rotation and new lines, but not a new file with the same inode."""
    if part.is_compressed:
        return f"{part.status.st_ino}-{part.status.st_size}-{part.status.st_mtime_ns}"
    part.file.seek(0)
    return f"{part.status.st_ino}-{zlib.crc32(part.file.read(4096))}"


def _time_of_first(some: Iterable[bytes]) -> float:
    return next((found[0] for found in map(lines.read, some) if found), 0)


def blocks(part: Part, index: Index) -> list[Block]:
    found = list(index.get(_key(part), ()))
    if found and part.is_compressed:
        return found
    if found and found[-1].end > part.status.st_size:
        found = []
    start = found[-1].end if found else 0
    for chunk in filter(None, chunks(part, start)):
        ends = _time_of_first(chunk.split(b"\n", 3)), _time_of_first(reversed(chunk.rsplit(b"\n", 3)))
        found.append(Block(start, start + len(chunk), min(ends), max(ends), lines.refusals(chunk)))
        start += len(chunk)
    return found


def load(log: Log) -> Index:
    with (
        contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError),
        opened(log.index_file) as part,
    ):
        stored = json.load(part.file)
        if stored["format"] == _FORMAT:
            return {key: [Block(*block) for block in listed] for key, listed in stored["files"].items()}
    return {}


def update(log: Log) -> None:
    before, now = load(log), {}
    for path in (path for path in log.paths() if path.stat().st_mtime >= time.time() - SECONDS):
        with opened(path) as part:
            found = blocks(part, before)
            # The last block of a file that grows is left for when it is full.
            if kept := found if part.is_compressed else found[:-1]:
                now[_key(part)] = kept
    if now != before:
        draft = log.index_file.with_suffix(".draft")
        draft.write_text(json.dumps({"format": _FORMAT, "files": now}))
        os.replace(draft, log.index_file)
