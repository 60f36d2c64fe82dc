"""The only two things that the host does in a used jail's file tree. Neither follows a link."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._base.errors import KeylessError

# For a link, FreeBSD answers EMLINK, and Linux ELOOP or ENOTDIR.
_NOT_A_DIRECTORY = (errno.EMLINK, errno.ELOOP, errno.ENOTDIR)


def read_file(root: Path, path: str, limit: int = 1 << 20) -> bytes | None:
    """The start of a regular file, or None if `path` is anything else. The content is the jail's: trust none of it."""
    *parents, leaf = _parts(path)
    try:
        with _directory(root, parents, create=False) as parent:
            if not stat.S_ISREG(os.stat(leaf, dir_fd=parent, follow_symlinks=False).st_mode):
                return None
            descriptor = os.open(leaf, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
    except OSError as error:
        if error.errno in (errno.ENOENT, *_NOT_A_DIRECTORY):
            return None
        raise
    try:
        return os.read(descriptor, limit) if stat.S_ISREG(os.fstat(descriptor).st_mode) else None
    finally:
        os.close(descriptor)


def make_mount_point(root: Path, path: str, *, is_file: bool = False) -> None:
    *parents, leaf = _parts(path)
    refusal = KeylessError(
        f"{path} cannot be a mount point: in {root}, part of it is a link or a file of the wrong kind. "
        "Choose another path, or remove that from inside the jail."
    )
    try:
        with _directory(root, parents, create=True) as parent:
            with contextlib.suppress(FileExistsError):
                if is_file:
                    os.close(os.open(leaf, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW, 0o644, dir_fd=parent))
                else:
                    os.mkdir(leaf, 0o755, dir_fd=parent)
            mode = os.stat(leaf, dir_fd=parent, follow_symlinks=False).st_mode
    except OSError as error:
        if error.errno in _NOT_A_DIRECTORY:
            raise refusal from error
        raise
    if not (stat.S_ISREG(mode) if is_file else stat.S_ISDIR(mode)):
        raise refusal


def _parts(path: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if not parts or ".." in parts:
        raise KeylessError(f"{path!r} is not a path below the root of a jail.")
    return parts


@contextlib.contextmanager
def _directory(root: Path, parts: Sequence[str], *, create: bool) -> Iterator[int]:
    flags = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
    descriptor = os.open(root, flags)
    try:
        for part in parts:
            if create:
                with contextlib.suppress(FileExistsError):
                    os.mkdir(part, 0o755, dir_fd=descriptor)
            parent, descriptor = descriptor, os.open(part, flags, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)
