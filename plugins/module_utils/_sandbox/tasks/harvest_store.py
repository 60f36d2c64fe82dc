"""A task's saved work, beside its record: a pack of git's objects, the files of Git LFS, and what they are."""

import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Optional

from ..._base import files, records, state
from ..._base.errors import KeylessError
from . import record

#: In bytes. It holds for each of these: the agent's commits, the files that it changed, and those of Git LFS.
LARGEST = 512 << 20
_LEFT_FREE = 256 << 20


@dataclass(frozen=True)
class Saved:
    result: record.Result
    #: The pack's name among the parts. It has all that `result.base` does not lead to.
    pack: Optional[str] = None
    #: Parts that are files of Git LFS, each named by its hash.
    large_files: tuple[str, ...] = ()
    #: Work that the branch does not lead to, such as stashes. The names are safe in a ref.
    others: Mapping[str, str] = field(default_factory=dict)
    #: The branch that was checked out at the start.
    began_on: str = ""
    #: Without a base: a commit of the files at the start, and where they lie in the repository around the source.
    start: Optional[str] = None
    prefix: str = ""
    notes: tuple[str, ...] = ()
    #: What someone should know before it is published.
    cautions: tuple[str, ...] = ()
    #: Equal for equal work, whenever it was saved.
    content: tuple[str, ...] = ()
    #: Fingerprints of the copy, from just before it was read.
    workspace: str = ""
    home: str = ""


FORMAT = state.Format(records.to_json, lambda stored: records.from_json(Saved, stored))


def _index(name: str) -> Path:
    return record.directory(name) / "work.json"


def parts(name: str) -> Path:
    return record.directory(name) / "work"


def lock(name: str) -> Path:
    return record.directory(name) / "work.lock"


def load(name: str) -> Optional[Saved]:
    return FORMAT.load(_index(name))


def prepare(name: str) -> None:
    record.make_directory(name)
    files.write_all(files.outdated([files.directory(parts(name), 0o700)]))


def put(name: str, part: str, size: int, content: Iterable[bytes]) -> None:
    """A part is named after what it holds, so a new one never spoils an earlier save."""
    if size > shutil.disk_usage(parts(name)).free - _LEFT_FREE:
        raise KeylessError(f"{record.DIRECTORY} has no room for it.")
    draft = parts(name) / ".draft"
    with open(draft, "wb") as file:
        file.writelines(content)
        file.flush()
        os.fsync(file.fileno())
    draft.rename(parts(name) / part)


def finish(name: str, saved: Saved) -> None:
    files.write(FORMAT.entry(_index(name), saved))
    for path in parts(name).iterdir():
        if path.name not in (saved.pack, *saved.large_files):
            path.unlink()
