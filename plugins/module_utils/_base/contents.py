"""Copy and compare the bytes of open files, without reading their holes."""

from __future__ import annotations

import errno
import os

_CHUNK = 1 << 20


def _seek(descriptor: int, position: int, whence: int, size: int) -> int:
    try:
        return min(size, os.lseek(descriptor, position, whence))
    except OSError as error:
        # ENXIO says that no data follows. Any other error, that this file system does not tell of holes.
        return size if error.errno == errno.ENXIO or whence == os.SEEK_HOLE else position


def copy(source: int, status: os.stat_result, target: int) -> None:
    """Into an empty file."""
    size, position = status.st_size, 0
    has_holes = status.st_blocks * 512 < size
    while (position := _seek(source, position, os.SEEK_DATA, size) if has_holes else position) < size:
        end = _seek(source, position, os.SEEK_HOLE, size) if has_holes else size
        chunk = os.pread(source, min(max(end - position, 1), _CHUNK), position)
        if not chunk:
            # Whatever works in the source has just cut it short.
            return
        position += os.pwrite(target, chunk, position)
    if has_holes:
        os.ftruncate(target, size)


def are_equal(one: int, other: int, size: int) -> bool:
    """In their first `size` bytes."""
    position = 0
    while position < size:
        wanted = min(size - position, _CHUNK)
        chunk = os.pread(one, wanted, position)
        if not chunk or chunk != os.pread(other, wanted, position):
            return False
        position += len(chunk)
        if position < size:
            position = min(_seek(each, position, os.SEEK_DATA, size) for each in (one, other))
    return True
