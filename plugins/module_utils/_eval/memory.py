"""How much memory an engine holds. V8 reserves far more address space than it uses, so no rlimit can say."""

from __future__ import annotations

import os
from pathlib import Path

from .._base import system
from .._base.commands import run

#: Seconds between two looks. Outside Linux, each one starts a process.
INTERVAL = 0.02 if system.NAME == "linux" else 0.1


def resident(pid: int) -> int:
    """Bytes, or 0 once the process has ended."""
    if system.NAME != "linux":
        return int(run(["ps", "-o", "rss=", "-p", str(pid)], check=False).stdout.strip() or 0) << 10
    try:
        pages = int(Path(f"/proc/{pid}/statm").read_bytes().split()[1])
        # The engine is below bubblewrap.
        children = Path(f"/proc/{pid}/task/{pid}/children").read_bytes().split()
    except (FileNotFoundError, ProcessLookupError):
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(resident(int(child)) for child in children)
