"""Copy a tree in which a sandbox may be at work, and take one back to a copy.

Files, directories and symbolic links are copied, with their holes, hard links, times and ordinary permissions.
"""

from __future__ import annotations

import contextlib
import errno
import itertools
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path, PurePosixPath

from . import apfs, contents, differences, files, trees
from .errors import KeylessError
from .readers import ROOT, Reader
from .trees import Node

# Half of what ext4 allows.
_MOST_LINKS = 32000


def copy(
    source: str,
    target: Path,
    excludes: Callable[[PurePosixPath, bool], bool] | None = None,
    *,
    earlier: Path | None = None,
    owner: tuple[int, int] | None = None,
    room: int | None = None,
    reader: Reader = ROOT,
    closed: Callable[[PurePosixPath, bool], bool] | None = None,
) -> list[str]:
    """Fill the empty directory `target`. Returns the paths that were left out.

    `excludes` is given each path, and whether it is a directory. A file that is the same in the copy `earlier` becomes
    a hard link to that one, so neither copy may ever be written. It fails sooner than take more than `room` bytes.

    Only `reader` touches the source. About what is closed to them, `closed` is asked in the place of `excludes`, and
    the copy fails unless that is left out.
    """
    excluded: list[str] = []

    def skips(node: Node) -> bool:
        is_closed = not reader.is_root and trees.is_closed(node)
        asked = (closed or excludes) if is_closed else excludes
        if is_excluded := bool(asked and asked(PurePosixPath(node.path), node.is_directory)):
            excluded.append(node.path)
        elif is_closed:
            raise KeylessError(f"{reader.name} cannot read {f'{source}/{node.path}'!r}, which the copy needs.")
        return is_excluded

    top = reader.open_exactly(source)
    try:
        copier = _Copier(target, owner, earlier, room, reader=reader)
        nodes = trees.walk_whole(top, skips)
        copier.add(nodes if reader.is_root else reader.each(nodes))
        copier.finish()
    finally:
        os.close(top)
    return excluded


def share(saved: Path, target: Path) -> None:
    """Fill the empty directory `target` with hard links, without reading a file. Neither tree may ever be written."""
    sharer = _Sharer(target, None, is_saved=True)
    sharer.add(trees.walk_whole(saved))
    sharer.finish()


def unfold(saved: Path, target: Path, owner: tuple[int, int]) -> None:
    """Fill the empty directory `target` from a tree that is never written."""
    copier = _Copier(target, owner, is_saved=True)
    copier.add(trees.walk_whole(saved))
    copier.finish()


def restore(saved: Path, live: Path, owner: tuple[int, int]) -> None:
    """Make `live`, in which nothing runs, like `saved`. Only what differs is written, and it can be run again."""
    files.write(files.directory(live, 0o700, *owner))
    found = differences.between(saved, live, forget=True)
    stale: set[str] = set()
    directories = {""}
    # First what goes, since that makes room.
    for path, _was, now, is_slight in found.differences:
        parent = path.rpartition("/")[0]
        if now and is_slight and stat.S_ISDIR(now.st_mode):
            directories.add(path)
            continue
        if parent not in stale:
            directories.add(parent)
            with trees.parent_of(live, path) as (directory, name):
                if now:
                    # The whole path may be longer than the system takes.
                    short = Path(f"/proc/{os.getpid()}/fd/{directory}", name)
                    files.remove(short) if stat.S_ISDIR(now.st_mode) else os.unlink(name, dir_fd=directory)
        stale.add(path)
    copier = _Copier(live, owner, kept=found.kept, is_saved=True)
    for path in directories:
        with trees.opened(live, _parts(path)) as directory:
            for attribute in differences.added_attributes(directory):
                os.removexattr(directory, attribute)
            # The setgid bit would be passed on.
            os.fchmod(directory, 0o700)
    for path in sorted(path for path in stale if path.rpartition("/")[0] not in stale):
        copier.add(_subtree(saved, path))
    for path in directories - {""}:
        with trees.opened(saved, _parts(path)) as directory:
            copier.directories.append((path, os.fstat(directory)))
    copier.finish()


def _parts(path: str) -> list[str]:
    return path.split("/") if path else []


def _subtree(top: Path, path: str) -> Iterable[Node]:
    with contextlib.suppress(FileNotFoundError), trees.parent_of(top, path) as (parent, name):
        first = Node(path, os.lstat(name, dir_fd=parent), parent)
        yield first
        if first.is_directory:
            with trees.opened(parent, [name]) as directory:
                yield from (node._replace(path=f"{path}/{node.path}") for node in trees.walk_whole(directory))


class _Copier:
    def __init__(
        self,
        target: Path,
        owner: tuple[int, int] | None,
        earlier: Path | None = None,
        room: int | None = None,
        kept: Mapping[int, str] | None = None,
        reader: Reader = ROOT,
        is_saved: bool = False,
    ) -> None:
        self._reader, self._is_saved = reader, is_saved
        self._target, self._owner, self._earlier, self._room, self._kept = target, owner, earlier, room, kept or {}
        self._first_paths: dict[tuple[int, int, int], str] = {}
        # Files of the earlier copy. Two that are apart in the source must not become one.
        self._shared: set[int] = set()
        self.directories: list[tuple[str, os.stat_result]] = []

    def add(self, nodes: Iterable[Node]) -> None:
        for path, siblings in itertools.groupby(nodes, lambda node: node.path.rpartition("/")[0]):
            with contextlib.ExitStack() as stack:
                into, earlier = stack.enter_context(trees.opened(self._target, _parts(path))), None
                with trees.unless_gone():
                    earlier = stack.enter_context(trees.opened(self._earlier, _parts(path))) if self._earlier else None
                for node in siblings:
                    self._one(node, into, earlier)

    def finish(self) -> None:
        """Last, since filling a directory changes its time."""
        for path, status in self.directories:
            with trees.parent_of(self._target, path) as (parent, name):
                self._set_details(name, parent, status)

    def _one(self, node: Node, into: int, earlier: int | None) -> None:
        name, mode = node.name, node.status.st_mode
        if stat.S_ISDIR(mode):
            self._spend(node.path, node.status)
            os.mkdir(name, 0o700, dir_fd=into)
            self.directories.append((node.path, node.status))
        elif stat.S_ISLNK(mode):
            # Whatever works in the source may have just deleted it.
            with contextlib.suppress(FileNotFoundError):
                with self._reader.acting():
                    text = os.readlink(name, dir_fd=node.parent)
                os.symlink(text, name, dir_fd=into)
                self._set_details(name, into, node.status)
        elif stat.S_ISREG(mode):
            try:
                with self._reader.acting():
                    original = os.open(name, trees.NO_LINK, dir_fd=node.parent)
            except FileNotFoundError:
                return
            try:
                self._file(node, original, into, earlier)
            finally:
                os.close(original)

    def _file(self, node: Node, original: int, into: int, earlier: int | None) -> None:
        name, status = node.name, os.fstat(original)
        if not stat.S_ISREG(status.st_mode):
            raise trees.Moving(node.path)
        if status.st_nlink > 1:
            # The number of a deleted inode is soon used again. But a saved file's ctime moves whenever it is shared.
            identity = status.st_dev, status.st_ino, 0 if self._is_saved else status.st_ctime_ns
            first = self._kept.get(status.st_ino) or self._first_paths.setdefault(identity, node.path)
            if first != node.path:
                with trees.parent_of(self._target, first) as (parent, first_name):
                    os.link(first_name, name, src_dir_fd=parent, dst_dir_fd=into, follow_symlinks=False)
                return
        if earlier is not None and self._claims(name, earlier, original, status):
            os.link(name, name, src_dir_fd=earlier, dst_dir_fd=into, follow_symlinks=False)
            return
        if not apfs.clone(original, f"{self._target}/{node.path}"):
            self._spend(node.path, status)
            duplicate = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=into)
            try:
                contents.copy(original, status, duplicate)
            finally:
                os.close(duplicate)
        self._set_details(name, into, status)

    def _claims(self, name: str, earlier: int, original: int, status: os.stat_result) -> bool:
        """Whether the earlier copy's file can stand for this one."""
        try:
            old = os.lstat(name, dir_fd=earlier)
        except FileNotFoundError:
            return False
        wanted = stat.S_IFREG | status.st_mode & 0o777, status.st_size, status.st_mtime_ns
        is_free = old.st_ino not in self._shared and old.st_nlink + status.st_nlink < _MOST_LINKS
        if not is_free or (old.st_mode, old.st_size, old.st_mtime_ns) != wanted:
            return False
        saved = os.open(name, trees.NO_LINK, dir_fd=earlier)
        try:
            if is_same := contents.are_equal(saved, original, status.st_size):
                self._shared.add(old.st_ino)
            return is_same
        finally:
            os.close(saved)

    def _spend(self, path: str, status: os.stat_result) -> None:
        if self._room is not None:
            self._room -= status.st_blocks * 512
            if self._room < 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), path)

    def _set_details(self, name: str, parent: int, status: os.stat_result) -> None:
        if self._owner:
            os.chown(name, *self._owner, dir_fd=parent, follow_symlinks=False)
        if not stat.S_ISLNK(status.st_mode):
            os.chmod(name, status.st_mode & 0o777, dir_fd=parent)
        os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=parent, follow_symlinks=False)


class _Sharer(_Copier):
    def _one(self, node: Node, into: int, earlier: int | None) -> None:
        # A file may have many names in one tree, and that many more with each copy of it.
        if stat.S_ISREG(node.status.st_mode) and self._may_link(node.status):
            name = node.name
            os.link(name, name, src_dir_fd=node.parent, dst_dir_fd=into, follow_symlinks=False)
        else:
            super()._one(node, into, earlier)

    def _may_link(self, status: os.stat_result) -> bool:
        """The same for all its names, though each link adds to its count."""
        if status.st_nlink < _MOST_LINKS:
            self._shared.add(status.st_ino)
        return status.st_ino in self._shared
