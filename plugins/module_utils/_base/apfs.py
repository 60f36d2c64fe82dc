"""APFS clones: copies that share their blocks with the original until either changes."""

from __future__ import annotations

import ctypes
import errno
import functools
import os
from typing import Any

_AT_FDCWD = -2
_CLONE_NOOWNERCOPY = 2


@functools.cache
def _fclonefileat() -> Any:
    return getattr(ctypes.CDLL(None, use_errno=True), "fclonefileat", None)


def _flags(descriptor: int) -> int:
    return getattr(os.fstat(descriptor), "st_flags", 0)


def clone(descriptor: int, target: str) -> bool:
    """Make `target` a clone of the open file. False where it has to be copied instead."""
    # A clone would inherit flags such as Finder's lock, and then could not be given away or deleted.
    if _fclonefileat() is None or _flags(descriptor):
        return False
    if _fclonefileat()(descriptor, _AT_FDCWD, os.fsencode(target), _CLONE_NOOWNERCOPY) == 0:
        return True
    number = ctypes.get_errno()
    if number in (errno.EXDEV, errno.ENOTSUP):
        return False
    raise OSError(number, os.strerror(number), target)
