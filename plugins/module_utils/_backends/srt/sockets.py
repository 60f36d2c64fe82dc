"""Whether a sandbox may have Unix sockets. A socket is reached by its file, even through a read-only mount."""

from __future__ import annotations

import os
from pathlib import Path

from ..._inside.harden import BANNED, OWN_ONLY, VISIBLE, kernel_tells_sockets_apart
from ..workstation.store import Launch
from . import system_files

__all__ = ["BANNED", "OWN_ONLY", "VISIBLE", "exposed", "mode", "notice"]


def mode(launch: Launch) -> str:
    wish = launch.sandbox.unix_sockets
    if wish == "never":
        return BANNED
    if kernel_tells_sockets_apart():
        return OWN_ONLY
    return VISIBLE if wish == "always" or not exposed(launch) else BANNED


def exposed(launch: Launch) -> list[str]:
    """What the sandbox sees of the host that is a socket, or may come to hold one."""
    shared = [bind.source for bind in launch.binds if bind.shared and not os.path.isfile(bind.source)]
    rows = (line.split(None, 7) for line in os.fsdecode(Path("/proc/net/unix").read_bytes()).splitlines())
    system = tuple(f"{top}/" for top in system_files.host_paths())
    return [*shared, *(row[7] for row in rows if row[7:] and row[7].startswith(system))]


def notice(launch: Launch) -> str:
    """Empty unless the ban is in force unasked."""
    if launch.sandbox.unix_sockets != "auto" or mode(launch) != BANNED:
        return ""
    return (
        f"sandbox {launch.name!r} has no Unix sockets, so Chromium, PostgreSQL and Python's process pools fail in it. "
        f"This kernel could not keep it from a socket of the host's in {exposed(launch)[0]!r}. "
        "Use a clone and no mounts, or Linux 7.1 with Landlock, or set unix_sockets to always or never."
    )
