"""One lock for every change to a host's jails, snapshots and anchors. Bastille has none of its own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from . import files, roots

_held: set[Path] = set()


@contextlib.contextmanager
def host_lock(*, dry_run: bool = False) -> Iterator[None]:
    """Wait for the lock, unless this process holds it. A dry run shares it, and creates no file."""
    path = roots.RUN / "host.lock"
    if path in _held or (dry_run and not path.exists()):
        yield
        return
    with files.locked(path, shared=dry_run):
        _held.add(path)
        try:
            yield
        finally:
            _held.remove(path)
