"""Walk and read trees in which a sandbox may be at work.

Each step is relative to an open directory, and follows no symbolic link.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

from . import progress
from .errors import KeylessError

NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
#: What a name gives when it is gone, or is not of the kind that was asked for. FreeBSD refuses a link with EMLINK.
GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EMLINK)
#: What reading a file or a link gives when something of another kind has taken its place.
REPLACED = (*GONE, errno.EINVAL, errno.EISDIR, errno.ESPIPE, errno.ENXIO, errno.EOPNOTSUPP)
#: `.zfs`, ZFS's own door to the snapshots, has this inode, which no file has.
ZFS_DOOR = 1
#: A directory with this many above it is listed, and not entered.
DEEPEST = 128
_DEEPEST_IN_A_WHOLE = 1000


class Node(NamedTuple):
    path: str
    status: os.stat_result
    #: Its directory, which stays open until the walk leaves that.
    parent: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def is_directory(self) -> bool:
        return stat.S_ISDIR(self.status.st_mode)


class Moving(KeylessError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path!a} changed while it was read. Wait for the agent, or use `keyless stop`.")


@contextlib.contextmanager
def opened(top: Path | int, parts: Sequence[str], *, create: bool = False) -> Iterator[int]:
    """What lies at `parts` below `top`, which is a path or an open directory. `create` makes missing directories."""
    descriptor = os.open(".", NO_LINK, dir_fd=top) if isinstance(top, int) else os.open(top, NO_LINK)
    try:
        for part in parts:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, 0o755, dir_fd=descriptor)
            outer, descriptor = descriptor, os.open(part, NO_LINK | os.O_DIRECTORY, dir_fd=descriptor)
            os.close(outer)
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def parent_of(top: Path, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
    """The directory that holds `path`, and the name in it."""
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or ".." in parts:
        raise KeylessError(f"{path!r} is not a path below {top}.")
    with opened(top, parts[:-1], create=create) as parent:
        yield parent, parts[-1]


@contextlib.contextmanager
def unless_gone() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in GONE:
            raise


def open_exactly(path: str) -> int:
    """A descriptor for a path that had no link in it when it was declared, and must have none now."""
    try:
        with parent_of(Path("/"), path) as (parent, name):
            return os.open(name, NO_LINK, dir_fd=parent)
    except OSError as error:
        cause = "it now leads through a symbolic link" if os.path.realpath(path) != path else error.strerror
        raise KeylessError(f"{path} cannot be opened: {cause}. Put it back, or declare another path.") from error


def open_file(top: Path, path: str) -> BinaryIO:
    with unless_gone(), parent_of(top, path) as (parent, name):
        # Merely opening a device can have an effect.
        if stat.S_ISREG(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
            descriptor = os.open(name, NO_LINK, dir_fd=parent)
            if stat.S_ISREG(os.fstat(descriptor).st_mode):
                return open(descriptor, "rb")
            os.close(descriptor)
    raise Moving(path)


def read_file(top: Path, path: str, limit: int = 1 << 20) -> bytes | None:
    """The start of a regular file, or None if `path` is anything else. Trust none of it."""
    with contextlib.suppress(Moving), open_file(top, path) as file:
        return file.read(min(limit, os.fstat(file.fileno()).st_size))
    return None


def read_link(top: Path, path: str) -> str:
    try:
        with parent_of(top, path) as (parent, name):
            return os.readlink(name, dir_fd=parent)
    except OSError as error:
        if error.errno in (*GONE, errno.EINVAL):
            raise Moving(path) from error
        raise


def walk(
    top: Path | int, skips: Callable[[Node], bool] = lambda _node: False, deepest: int = DEEPEST
) -> Iterator[Node]:
    """Everything below `top` that is not skipped or deleted meanwhile. Stored fingerprints depend on the order."""
    pending: list[list[str]] = [[]]
    with opened(top, ()) as root:
        while pending:
            parts = pending.pop()
            with unless_gone(), opened(root, parts) as parent:
                for name in sorted(os.listdir(parent)):
                    try:
                        node = Node("/".join([*parts, name]), os.lstat(name, dir_fd=parent), parent)
                    except FileNotFoundError:
                        continue
                    if (node.path, node.status.st_ino) != (".zfs", ZFS_DOOR) and not skips(node):
                        progress.count()
                        pending += [[*parts, name]] if node.is_directory and len(parts) < deepest else []
                        yield node


def walk_whole(top: Path | int, skips: Callable[[Node], bool] = lambda _node: False) -> Iterator[Node]:
    """For a caller that must miss nothing."""
    for node in walk(top, skips, _DEEPEST_IN_A_WHOLE):
        if node.is_directory and node.path.count("/") >= _DEEPEST_IN_A_WHOLE:
            raise OSError(errno.ENAMETOOLONG, "Directories are nested too deep", node.path[:200])
        yield node


def is_closed(node: Node) -> bool:
    """Whether this process is refused a file's content, or the way into a directory."""
    if node.is_directory or stat.S_ISREG(node.status.st_mode):
        try:
            with unless_gone():
                descriptor = os.open(node.name, NO_LINK, dir_fd=node.parent)
                try:
                    if node.is_directory:
                        os.lstat(".", dir_fd=descriptor)
                finally:
                    os.close(descriptor)
        except PermissionError:
            return True
    return False


def give(top: Path, owner: tuple[int, int]) -> None:
    """Only for a tree in which nothing runs. The top comes last, so it marks a finished change."""
    for node in walk_whole(top):
        os.chown(node.name, *owner, dir_fd=node.parent, follow_symlinks=False)
    os.chown(top, *owner)


def fingerprint(top: Path) -> str:
    digest = hashlib.sha256()
    for path, status, _parent in walk_whole(top):
        # A mere `git status` rewrites the index. Anything staged shows as a new object.
        if path != ".git/index":
            detail = () if stat.S_ISDIR(status.st_mode) else (status.st_mode, status.st_size, status.st_mtime_ns)
            digest.update(ascii((path, *detail)).encode())
    return digest.hexdigest()
