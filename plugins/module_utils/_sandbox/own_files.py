"""Keep the files of `home` in a sandbox's home. What the agent has changed is never overwritten or deleted."""

import base64
import contextlib
import errno
import hashlib
import itertools
import os
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Optional, Protocol

from .._base import files, records, state, trees
from .._base.errors import KeylessError

if TYPE_CHECKING:
    from .own_wiring import OwnFile

#: Of all the files of one sandbox.
MAX_BYTES = 32 << 20
_ASIDE = ".agents-copy"


class Home(Protocol):
    """What is needed of `Work`, which itself asks this file."""

    @property
    def top(self) -> Path: ...

    @property
    def home_below(self) -> str: ...

    @property
    def record(self) -> Path: ...

    def holds_seed(self, path: str) -> bool: ...


@dataclass(frozen=True)
class Record:
    #: Each declared file's mark, which stands for its content and for whether it is a program.
    wanted: Mapping[str, str] = field(default_factory=dict)
    #: Every mark that a path has had. A snapshot can bring any of them back.
    known: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    #: The paths whose newest version has not arrived.
    due: tuple[str, ...] = ()


FORMAT = state.Format(
    lambda record: records.pick(record, "wanted", "known", "due"), lambda stored: records.from_json(Record, stored)
)
#: By mark, in base64. A reset needs them when no controller is near.
CONTENTS = state.of_keys("contents")


def _mark(content: bytes, is_program: bool) -> str:
    return hashlib.sha256(content).hexdigest() + "x" * is_program


class OwnFiles:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._record_file, self._contents_file = (home.record.with_name(f"home{part}.json") for part in ("", "-files"))
        self._record = FORMAT.load(self._record_file) or Record()

    def knows(self, path: str) -> bool:
        return path in self._record.known

    def made_directory(self, path: str) -> bool:
        return any(each.startswith(f"{path}/") for each in self._record.known)

    def is_withdrawn(self, path: str) -> bool:
        return path in self._record.known and path not in self._record.wanted

    def holds(self, path: str) -> bool:
        """Whether the file is as the operator gave it, now or earlier."""
        return path in self._record.known and self._mark_at(path) in self._record.known[path]

    def is_replaceable(self, path: str) -> bool:
        return self.holds(path) or self._home.holds_seed(path)

    def are_current(self, wanted: "Mapping[str, OwnFile]") -> bool:
        return self._next(wanted) == self._record and not (self._record.due or self._to_remove() or self._to_write())

    def warnings(self, wanted: "Mapping[str, OwnFile]") -> Iterator[str]:
        """About what `declare` and `deliver` are going to do."""
        record = self._next(wanted)
        emptied = {str(above) for path in self._record.wanted.keys() - wanted.keys() for above in Path(path).parents}
        for path in record.due:
            if wanted[path].note:
                yield f"{path}: {wanted[path].note}."
            obstacle = None if path in emptied else self._obstacle(path)
            if obstacle and self._mark_at(obstacle) != record.wanted[path] and not self.is_replaceable(obstacle):
                yield f"{obstacle} is not as you gave it. It is kept as {obstacle}{_ASIDE}, and yours arrives."
        for path in self._record.wanted.keys() - wanted.keys():
            if self._obstacle(path) == path and not self.is_replaceable(path):
                yield f"{path} is no longer listed, and stays because the agent has changed it."

    def inherit(self, other: "OwnFiles") -> None:
        """For a home that begins as a copy of another's baseline. `declare` follows."""
        if other._record.known:
            self._save(Record(known=other._record.known))

    def declare(self, wanted: "Mapping[str, OwnFile]") -> None:
        """Before `deliver`, so that no version ever counts as the agent's work."""
        record = self._next(wanted)
        if record != self._record:
            contents = {record.wanted[path]: base64.b64encode(each.content).decode() for path, each in wanted.items()}
            # Should this be interrupted, the old record still finds its contents.
            earlier = (CONTENTS.load(self._contents_file) or {}).get("contents", {})
            files.write(CONTENTS.entry(self._contents_file, {"contents": {**earlier, **contents}}))
            self._save(record)
            files.write(CONTENTS.entry(self._contents_file, {"contents": contents}))

    def deliver(self, owner: tuple[int, int]) -> None:
        """It follows no link, so the agent may be at work meanwhile."""
        for path in self._to_remove():
            self._remove(path)
        paths = self._to_write()
        contents = (CONTENTS.load(self._contents_file) or {}).get("contents", {}) if paths else {}
        for path in paths:
            try:
                self._write(path, base64.b64decode(contents[self._record.wanted[path]]), owner)
            except KeyError as error:
                raise KeylessError(f"home: {self._contents_file} lacks {path}. Delete {self._record_file}.") from error
            except OSError as error:
                raise KeylessError(f"home: {path} could not be written: {error.strerror}.") from error
        if self._record.due:
            self._save(replace(self._record, due=()))

    def _save(self, record: Record) -> None:
        files.write(FORMAT.entry(self._record_file, record))
        self._record = record

    def _next(self, wanted: "Mapping[str, OwnFile]") -> Record:
        old, marks = self._record, {path: _mark(each.content, each.is_program) for path, each in wanted.items()}
        known = {path: tuple(dict.fromkeys([*old.known.get(path, ()), mark])) for path, mark in marks.items()}
        due = sorted(path for path, mark in marks.items() if path in old.due or old.wanted.get(path) != mark)
        return Record(marks, {**old.known, **known}, tuple(due))

    def _to_remove(self) -> list[str]:
        return [path for path in self._record.known if self.is_withdrawn(path) and self.holds(path)]

    def _to_write(self) -> list[str]:
        differing = (path for path, mark in self._record.wanted.items() if self._mark_at(path) != mark)
        due = set(self._record.due)
        return [path for path in differing if path in due or not self._obstacle(path) or self.is_replaceable(path)]

    def _whole(self, path: str) -> str:
        return f"{self._home.home_below}/{path}"

    def _mark_at(self, path: str) -> Optional[str]:
        with contextlib.suppress(trees.Moving), trees.open_file(self._home.top, self._whole(path)) as file:
            status = os.fstat(file.fileno())
            return _mark(file.read(min(status.st_size, 2 * MAX_BYTES)), bool(status.st_mode & 0o100))
        return None

    def _obstacle(self, path: str) -> Optional[str]:
        """What lies at the path, or is no directory on the way to it."""
        for step in itertools.accumulate(path.split("/"), posixpath.join):
            try:
                with trees.parent_of(self._home.top, self._whole(step)) as (parent, name):
                    node = trees.Node(step, os.lstat(name, dir_fd=parent), parent)
            except OSError as error:
                if error.errno not in trees.GONE:
                    raise
                return None
            if not node.is_directory:
                return step
        return path

    def _set_aside(self, path: str) -> None:
        """It is judged after the move, so that a change of the last moment is kept too."""
        names = (f"{path}{_ASIDE}{f'-{number}' * (number > 1)}" for number in itertools.count(1))
        aside, is_seed = next(name for name in names if self._obstacle(name) != name), self._home.holds_seed(path)
        with trees.unless_gone(), trees.parent_of(self._home.top, self._whole(path)) as (parent, name):
            os.rename(name, posixpath.basename(aside), src_dir_fd=parent, dst_dir_fd=parent)
            if is_seed or self._mark_at(aside) in self._record.known.get(path, ()):
                os.unlink(posixpath.basename(aside), dir_fd=parent)

    def _remove(self, path: str) -> None:
        self._set_aside(path)
        # An empty directory would still be listed as a skill.
        while path := posixpath.dirname(path):
            try:
                with trees.parent_of(self._home.top, self._whole(path)) as (parent, name):
                    os.rmdir(name, dir_fd=parent)
            except OSError as error:
                if error.errno not in (*trees.GONE, errno.ENOTEMPTY, errno.EEXIST):
                    raise
                return

    def _write(self, path: str, content: bytes, owner: tuple[int, int]) -> None:
        *directories, name = path.split("/")
        obstacle, draft = self._obstacle(path), f".keyless-{os.urandom(8).hex()}"
        if obstacle and obstacle != path:
            self._set_aside(obstacle)
        with contextlib.ExitStack() as stack:
            parent = stack.enter_context(trees.opened(self._home.top, self._home.home_below.split("/")))
            for directory in directories:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(directory, 0o700, dir_fd=parent)
                parent = stack.enter_context(trees.opened(parent, [directory]))
                os.fchown(parent, *owner)
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=parent), "wb") as file:
                    file.write(content)
                    os.fchmod(file.fileno(), 0o755 if self._record.wanted[path].endswith("x") else 0o644)
                    os.fchown(file.fileno(), *owner)
                if self._obstacle(path):
                    self._set_aside(path)
                os.rename(draft, name, src_dir_fd=parent, dst_dir_fd=parent)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(draft, dir_fd=parent)
