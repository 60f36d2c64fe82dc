"""Save a task's work, so that it outlasts the copy. Nothing runs in the sandbox, so it may be stopped."""

from __future__ import annotations

import contextlib
import hashlib
import resource
import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import NoReturn, TypeVar

from ..._base import files, forks, trees
from ..._base.errors import KeylessError
from .. import resets
from ..backend import BASELINE, Backend
from ..review import checkout
from . import harvest_branch, harvest_store, record

T = TypeVar("T")
SECONDS = 600
# A few small objects can describe a tree without end.
_MOST_MEMORY = 3 << 30
_LARGEST_SCRATCH_FILE = 3 * harvest_store.LARGEST


class _OutOfTime(BaseException):
    """No handler of ordinary failures may take it for one."""


def save(backend: Backend, name: str) -> record.Result:
    """A failure is told in `unsaved`, and leaves what an earlier call has stored."""
    try:
        harvest_store.prepare(name)
        with files.locked(harvest_store.lock(name)):
            earlier = harvest_store.load(name)
            if earlier and name not in backend.with_files():
                return earlier.result
            return _bounded(lambda: _save(backend, name, earlier))
    except (KeylessError, OSError) as error:
        kept = harvest_store.load(name)
        return replace(kept.result if kept else record.Result(), unsaved=(f"it could not be read: {error}"[:600],))


def is_all_saved(backend: Backend, name: str) -> bool:
    """What git ignores is no work, and neither is what the task itself left in the home. In doubt it is False."""
    try:
        saved = harvest_store.load(name)
        if saved is None or saved.result.unsaved or _home_fingerprint(backend, name) != saved.home:
            return False
        if any(snapshot.name != BASELINE for snapshot in backend.snapshots.listing(name)):
            return False
        is_untouched = trees.fingerprint(backend.work(name).workspace) == saved.workspace
        return is_untouched or _bounded(lambda: _still_has(backend, name, saved.content))
    except (KeylessError, OSError):
        return False


def _save(backend: Backend, name: str, earlier: harvest_store.Saved | None) -> record.Result:
    workspace, home = "", _home_fingerprint(backend, name)
    with contextlib.suppress(OSError):
        workspace = trees.fingerprint(backend.work(name).workspace)
    with _branch(backend, name) as branch:
        # The last commit has the time in it, and someone may have fetched the earlier one.
        is_same = earlier and earlier.content == branch.content and branch.is_whole and not earlier.result.unsaved
        saved = earlier if earlier and is_same else branch.store()
    harvest_store.finish(name, replace(saved, workspace=workspace, home=home))
    return saved.result


def _still_has(backend: Backend, name: str, content: tuple[str, ...]) -> bool:
    with _branch(backend, name) as branch:
        return branch.is_whole and branch.content == content


def _branch(backend: Backend, name: str) -> AbstractContextManager[harvest_branch.Branch]:
    resets.require_finished(name)
    sandbox, workspaces = backend.settings.find(name).sandbox, backend.snapshots.workspaces(name, BASELINE)
    if workspaces is None or not all(top.is_dir() for top in workspaces):
        raise KeylessError(f"{name} has no clone with a baseline.")
    target = checkout.of_clone(backend, name, workspaces[0], lambda _text: None)
    # Only then, since a pack that the source had can be of any size.
    return harvest_branch.made(
        sandbox, target, *workspaces, once_copied=lambda: _limit(resource.RLIMIT_FSIZE, _LARGEST_SCRATCH_FILE)
    )


def _home_fingerprint(backend: Backend, name: str) -> str:
    """Without settings, histories and caches, which a mere look around changes."""
    work, digest = backend.work(name), hashlib.sha256()
    with trees.unless_gone(), trees.opened(work.top, work.home_below.split("/")) as home:
        for node in trees.walk(home, lambda node: node.path.startswith(".") or node.path == "Library"):
            if not node.is_directory:
                digest.update(ascii((node.path, node.status.st_size, node.status.st_mtime_ns)).encode())
    return digest.hexdigest()


def _limit(kind: int, amount: int) -> None:
    # It is refused where the present limit is lower.
    with contextlib.suppress(ValueError):
        resource.setrlimit(kind, (amount, amount))


def _bounded(job: Callable[[], T]) -> T:
    """In a child, which has limits and an alarm of its own."""

    def give_up(*_signal: object) -> NoReturn:
        raise _OutOfTime

    def attempt() -> T | KeylessError:
        _limit(resource.RLIMIT_DATA, _MOST_MEMORY)
        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(SECONDS)
        try:
            return job()
        except (KeylessError, OSError) as error:
            return KeylessError(str(error))
        except MemoryError:
            return KeylessError("It needs too much memory.")
        except _OutOfTime:
            return KeylessError(f"It took more than {SECONDS} seconds.")
        finally:
            signal.alarm(0)

    (answer,) = forks.side_by_side([attempt], 1)
    if answer is None or isinstance(answer, KeylessError):
        raise answer or KeylessError("The process that read it died.")
    return answer
