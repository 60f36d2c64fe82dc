"""Where the lines of a rotated log go. Only age deletes them from here, so an hour may take only so much room.

What becomes of a line depends on earlier lines alone. So no flood changes the record of what came before it.
"""

from __future__ import annotations

import collections
import gzip
import itertools
import os
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from . import index, lines
from .layout import Log, opened

# Each is for one kind of line, so that a flood of refusals does not crowd out what got through.
WHOLE_BYTES_AN_HOUR = 1 << 20
NAMED_BYTES_A_MINUTE = 8 << 10
DAYS_KEPT = 90
_WHAT = ("decision", "method", "route", "target", "host", "port", "status", "model", "refusal")
_SANDBOXS_OWN_TEXT = ("method", "route", "target", "host", "port", "model")

Line = tuple[float, lines.Fields]


def condensed(hour: Iterable[Line]) -> Iterator[lines.Fields]:
    """The first lines stay whole. Then like requests share a line a minute, and then those of one outcome do."""
    whole: collections.Counter[str] = collections.Counter()
    for _minute, some in itertools.groupby(hour, lambda line: line[0] // 60):
        kept: list[lines.Fields] = []
        named: collections.Counter[str] = collections.Counter()
        shared: dict[tuple[str | None, ...], dict[str, str]] = {}
        for _time, fields in some:
            kind = "refused" if lines.is_refused(fields) else "model" if "route" in fields else "egress"
            if "count" not in fields and whole[kind] < WHOLE_BYTES_AN_HOUR:
                whole[kind] += len(lines.write(fields))
                kept.append(fields)
                continue
            what = tuple(map(fields.get, _WHAT))
            if what not in shared and named[kind] >= NAMED_BYTES_A_MINUTE:
                what = tuple("*" if one and name in _SANDBOXS_OWN_TEXT else one for name, one in zip(_WHAT, what))
            if what not in shared:
                told = {name: one for name, one in zip(_WHAT, what) if one is not None}
                shared[what] = {"time": fields["time"], **told, "count": "0"}
                named[kind] += len(lines.write(shared[what]))
                kept.append(shared[what])
            shared[what]["count"] = str(int(shared[what]["count"]) + lines.count(fields))
        yield from kept


def _lines_of(path: Path) -> Iterator[Line]:
    if path.exists():
        with opened(path) as part:
            yield from filter(None, (lines.read(line) for chunk in index.chunks(part) for line in chunk.split(b"\n")))


def take_in(log: Log, rotated: Path) -> None:
    """It is deleted only when its hours are safely written."""
    log.history.mkdir(parents=True, exist_ok=True)
    drafts: dict[Path, Path] = {}
    for hour, some in itertools.groupby(_lines_of(rotated), lambda line: line[0] // 3600):
        path, scratch = log.history / time.strftime("%Y-%m-%dT%H.gz", time.gmtime(hour * 3600)), log.history / ".new"
        with scratch.open("wb") as file:
            with gzip.GzipFile("", "wb", 3, file) as packed:
                merged = condensed(itertools.chain(_lines_of(drafts.get(path, path)), some))
                while batch := b"".join(map(lines.write, itertools.islice(merged, 1000))):
                    packed.write(batch)
            file.flush()
            os.fsync(file.fileno())
        # Readers pass over a file by its time.
        os.utime(scratch, ns=(0, int(hour + 1) * 3600 * 10**9 + time.time_ns() % 10**9))
        drafts[path] = scratch.replace(path.with_name(f".{path.name}"))
    with log.locked():
        for path, draft in drafts.items():
            draft.replace(path)
        rotated.unlink()
        for path in log.hours():
            if path.stat().st_mtime < time.time() - DAYS_KEPT * 86400:
                path.unlink()
