"""Reach into a running session from the host, without running any of the sandbox's programs."""

from __future__ import annotations

import contextlib
import ctypes
import os
import struct
from collections.abc import Collection, Iterator
from pathlib import Path

from ..._base import files, trees
from ..._base.errors import KeylessError

_LIBC = ctypes.CDLL(None, use_errno=True)
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_TREE_CLONE, _EMPTY_PATH, _RECURSIVE = 1, 0x1000, 0x8000
_BOTH_PATHS_EMPTY, _READ_ONLY = 0x44, 1


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def _children(pid: str) -> list[str]:
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return []


def _identity(pid: str, kind: str) -> str:
    with contextlib.suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/{kind}")
    return ""


def firsts_inside(session: Path) -> list[str]:
    """A process for each mount namespace that has the session's own network, outermost first."""
    host, pending = _identity("self", "net"), (files.read_text(session / "pid") or "").split()
    found: dict[str, str] = {}
    for pid in pending:
        if _identity(pid, "net") not in (host, ""):
            found.setdefault(_identity(pid, "mnt"), pid)
        pending += _children(pid)
    return [pid for namespace, pid in found.items() if namespace]


def enter(pid: str, kind: str) -> None:
    """For a process that was forked to do so."""
    descriptor = os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY)
    try:
        _checked(_LIBC.setns(descriptor, 0))
    finally:
        os.close(descriptor)


def keep_read_only(session: Path, paths: Collection[str]) -> None:
    """A mount goes with the file that it covers, and git replaces its settings whenever it changes them."""
    for pid in firsts_inside(session) if paths else ():
        if lost := _writable(pid, paths):
            if (child := os.fork()) == 0:
                try:
                    enter(pid, "mnt")
                    for path in lost:
                        _cover(path)
                finally:
                    os._exit(0)
            os.waitpid(child, 0)
            for path in _writable(pid, lost):
                raise KeylessError(f"{path!r} cannot be kept read-only.")


def _writable(pid: str, paths: Collection[str]) -> list[str]:
    found = []
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        root = os.open(f"/proc/{pid}/root", os.O_PATH)
        try:
            for path in paths:
                with _place(root, path) as place:
                    if place is not None and not os.fstatvfs(place).f_flag & os.ST_RDONLY:
                        found.append(path)
        finally:
            os.close(root)
    return found


@contextlib.contextmanager
def _place(root: Path | int, path: str) -> Iterator[int | None]:
    """No link is followed. None if it is gone."""
    *parents, name = Path(path).parts[1:]
    try:
        with trees.opened(root, parents) as parent:
            place = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
    except (FileNotFoundError, NotADirectoryError):
        yield None
        return
    try:
        yield place
    finally:
        os.close(place)


def _cover(path: str) -> None:
    with _place(Path("/"), path) as place:
        if place is not None:
            copy = _checked(_LIBC.syscall(_OPEN_TREE, place, b"", _TREE_CLONE | _EMPTY_PATH | _RECURSIVE))
            change = struct.pack("=4Q", _READ_ONLY, 0, 0, 0)
            _checked(_LIBC.syscall(_MOUNT_SETATTR, copy, b"", _EMPTY_PATH | _RECURSIVE, change, ctypes.c_size_t(32)))
            _checked(_LIBC.syscall(_MOVE_MOUNT, copy, b"", place, b"", _BOTH_PATHS_EMPTY))
