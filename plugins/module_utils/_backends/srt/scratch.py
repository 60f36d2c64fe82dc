"""A session's /tmp and /dev/shm. They share one tmpfs, which is bounded in bytes and in files."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from ..._base import files, roots
from ..._model.sandbox import Limits

_CLONE_NEWNS = 0x20000
_MS_NOSUID, _MS_NODEV, _MS_REC, _MS_PRIVATE = 2, 4, 1 << 14, 1 << 18
_PLACES = {"tmp": "/tmp", "shm": "/dev/shm"}
# An empty file counts for nothing against the size, and takes about a quarter of this from the kernel.
_BYTES_FOR_A_FILE = 4096

#: The same program as the host's. AppArmor attaches the host's profile for that by its path.
BUBBLEWRAP_INSIDE = "/run/keyless/bwrap"
#: srt runs it in place of bubblewrap, whose /dev is a tmpfs that the agent could fill with half of the host's memory.
PROGRAM = files.Entry(
    roots.TOOLS / "bwrap-with-bounded-dev",
    f"""#!/bin/bash
before=()
while (($#)) && [[ "$1 $2" != "--dev /dev" ]]; do before+=("$1"); shift; done
(($#)) && set -- --dev /dev --bind /dev/shm /dev/shm --remount-ro /dev "${{@:3}}"
exec {BUBBLEWRAP_INSIDE} "${{before[@]}}" "$@"
""",
    0o755,
)


def size(limits: Limits) -> int:
    """Its pages count as the sandbox's memory, so a full one must leave room to delete from it."""
    host = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min(limits.memory, host) // 2 if limits.memory else host // 8


def layout(place: Path) -> list[str]:
    """For bubblewrap, after its /dev."""
    return [word for name, dest in _PLACES.items() for word in ("--bind", str(place / name), dest)]


def mount(place: Path, limits: Limits) -> None:
    """In a mount namespace that the calling process gets for itself, so that it goes with the session's processes."""
    libc, most = ctypes.CDLL(None, use_errno=True), size(limits)
    # To the kernel, 0 means no bound.
    options = f"size={max(most, 1)},nr_inodes={max(most // _BYTES_FOR_A_FILE, 1)},mode=700"
    place.mkdir()
    if (
        libc.unshare(_CLONE_NEWNS)
        or libc.mount(None, b"/", None, ctypes.c_ulong(_MS_REC | _MS_PRIVATE), None)
        or libc.mount(b"tmpfs", bytes(place), b"tmpfs", ctypes.c_ulong(_MS_NOSUID | _MS_NODEV), options.encode())
    ):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    for name in _PLACES:
        (place / name).mkdir()
        (place / name).chmod(0o1777)
