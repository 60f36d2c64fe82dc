"""The locks that several packages share. Take a sandbox's before the host's. `keyless stop` waits for neither."""

from __future__ import annotations

import contextlib
import resource
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from . import files, roots
from .errors import KeylessError

_held: set[Path] = set()


@contextlib.contextmanager
def _once(path: Path, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
    if path in _held:
        yield
        return
    with files.locked(path, shared=shared, wait=wait):
        _held.add(path)
        try:
            yield
        finally:
            _held.remove(path)


def host_lock(*, dry_run: bool = False) -> AbstractContextManager[None]:
    """For every change to jails, snapshots and anchors, since Bastille has no lock. A dry run creates no file."""
    path = roots.RUN / "host.lock"
    return contextlib.nullcontext() if dry_run and not path.exists() else _once(path, shared=dry_run)


def sandbox_lock(name: str, *, wait: bool = True) -> AbstractContextManager[None]:
    """For starting a sandbox, and for replacing its files or settings. Long work holds only this."""
    return _once(roots.RUN / "locks" / name, wait=wait)


def holds_sandbox_lock(name: str) -> bool:
    return roots.RUN / "locks" / name in _held


def copy_lock(name: str) -> AbstractContextManager[None]:
    """Whoever makes or deletes a copy takes it before any other lock."""
    return _once(roots.RUN / "copying" / name)


def holds_copy_lock(name: str) -> bool:
    return roots.RUN / "copying" / name in _held


def is_copy_locked(name: str) -> bool:
    return files.is_locked(roots.RUN / "copying" / name)


def forget_locks(name: str) -> None:
    """Only of a deleted copy, whose name is not used again."""
    for kind in ("copying", "locks", "setting-up", "disks"):
        (roots.RUN / kind / name).unlink(missing_ok=True)


def setup_lock(name: str) -> AbstractContextManager[None]:
    """While it is held, only this process and its children start anything in the sandbox."""
    return _once(roots.RUN / "setting-up" / name)


def require_no_setup(name: str) -> None:
    """What another command wrote meanwhile would go into the baseline unseen, or be undone with a failure."""
    path = roots.RUN / "setting-up" / name
    if path not in _held and files.is_locked(path):
        raise KeylessError(f"The setup of {name} is running. Try again when it has ended.")


class SandboxLocks:
    """The locks of many sandboxes, which can be let go one by one."""

    def __init__(self) -> None:
        self._releases: dict[str, contextlib.ExitStack] = {}

    @contextlib.contextmanager
    def holding(self, names: Iterable[str]) -> Iterator[None]:
        wanted = sorted(set(names))
        # Each takes a descriptor, and a Mac allows a process 256 unless it asks for more.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, len(wanted) + 128), hard))
        try:
            while busy := next((name for name in wanted if not self._take(name, wait=False)), None):
                # Whoever waits for one sandbox holds no other.
                self.keep_only(())
                self._take(busy, wait=True)
            yield
        finally:
            self.keep_only(())

    def keep_only(self, names: Iterable[str]) -> None:
        for name in self._releases.keys() - set(names):
            self._releases.pop(name).close()

    def _take(self, name: str, wait: bool) -> bool:
        if name not in self._releases:
            release = contextlib.ExitStack()
            try:
                release.enter_context(sandbox_lock(name, wait=wait))
            except BlockingIOError:
                return False
            self._releases[name] = release
        return True
