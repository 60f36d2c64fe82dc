"""Whether a disk that the collection writes to is full."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from . import roots

_FULL_BELOW_BYTES = 1 << 20


def free_bytes(path: Path) -> int:
    """For an account other than root."""
    status = os.statvfs(path)
    return status.f_bavail * status.f_frsize


def _is_full(path: Path) -> bool:
    status = os.statvfs(path)
    # A file system that makes inodes as it needs them reports none at all.
    return free_bytes(path) < _FULL_BELOW_BYTES or (status.f_files > 0 and status.f_favail == 0)


def notice() -> str:
    """Empty unless one is full."""
    full: dict[int, Path] = {}
    for path in (roots.STATE / "sandboxes", roots.STATE, roots.LOGS, roots.CONFIG):
        with contextlib.suppress(OSError):
            if _is_full(path):
                full.setdefault(path.stat().st_dev, path)
    advice = " Requests may go unlogged. `keyless status` shows what each sandbox uses, and `keyless reset` frees it."
    return " ".join(f"The disk that holds {path} is full." for path in full.values()) + advice if full else ""
