"""A workstation's snapshots: copies of a sandbox's workspace and home, where only root can read them."""

from __future__ import annotations

import contextlib
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from ..._base import display, files, roots, state, system, trees
from ..._base.errors import KeylessError
from ..._sandbox.backend import BASELINE, Change, Snapshot
from ..._sandbox.launch import names_in
from ..._sandbox.review.compare import compare, scan
from . import store

FORMAT = state.of_keys("number", "taken")
_RECORD = "snapshot.json"


class NoRoom(KeylessError):
    """Nothing was copied."""


def directory(name: str) -> Path:
    return store.WORK / name / "snapshots"


def parts(name: str) -> dict[str, Path]:
    return {"workspace": store.workspace(name), "home": store.home(name)}


def locked(name: str) -> AbstractContextManager[None]:
    """Not the workstation's lock, since a long copy must not keep other sandboxes from starting."""
    return files.locked(roots.RUN / "snapshots" / name)


def _records(name: str) -> list[tuple[int, Snapshot]]:
    found = {label: FORMAT.load(directory(name) / label / _RECORD) for label in _labels(name)}
    records = [(one["number"], Snapshot(label, one["taken"])) for label, one in found.items() if one]
    return sorted(records, key=lambda record: record[0])


def _labels(name: str) -> list[str]:
    return names_in(directory(name))


def has_any(name: str) -> bool:
    """Other than the baseline."""
    return any(label != BASELINE for label in _labels(name))


def listing(name: str) -> list[Snapshot]:
    launch = store.SETTINGS.load(name)
    if launch and not launch.sandbox.has_clone:
        raise KeylessError(
            f"{name} has a workspace of mode {launch.sandbox.workspace.mode}. "
            "On a workstation, only mode: clone can be compared and undone."
        )
    return [snapshot for _number, snapshot in _records(name)]


def copy(tops: Mapping[str, Path], target: Path) -> None:
    """Into the new directory `target`, each tree under its key. One that is not there becomes an empty one."""
    files.remove(target)
    sizes = {f"{part}/{path}": status.st_size for part, top in tops.items() for path, status in scan(top).items()}
    needed, free = sum(sizes.values()), shutil.disk_usage(store.WORK).free
    # APFS shares the blocks.
    if (0 if system.NAME == "macos" else needed) >= free:
        largest = f" The largest file is {max(sizes, key=sizes.__getitem__)!a}." if sizes else ""
        amounts = f"the copy needs {display.size(needed)}, and {display.size(free)} are free"
        raise NoRoom(f"No space left: {amounts}.{largest}")
    files.write_all(files.directory(path, 0o700) for path in (target.parent, target))
    for part, top in tops.items():
        (target / part).mkdir(0o700)
        try:
            if top.exists():
                trees.copy(str(top.resolve()), target / part)
        except OSError as error:
            raise KeylessError(f"The {part} could not be copied: {display.printable(str(error))[:300]}") from error


@contextlib.contextmanager
def made(name: str, label: str, trees: Mapping[str, Path]) -> Iterator[None]:
    """The copy is made first, and takes its name only when the block has ended well."""
    staging = directory(name) / (".baseline" if label == BASELINE else ".staging")
    try:
        copy(trees, staging)
        number = 0 if label == BASELINE else 1 + max((number for number, _snapshot in _records(name)), default=0)
        files.write(FORMAT.entry(staging / _RECORD, {"number": number, "taken": int(time.time())}))
        yield
        _discard(name, label)
        staging.rename(directory(name) / label)
    finally:
        files.remove(staging)


def take(name: str, label: str) -> None:
    with locked(name), made(name, label, parts(name)):
        if label in _labels(name):
            raise KeylessError(f"{name} has a snapshot {label} already. Choose another name.")


def delete(name: str, label: str) -> None:
    with locked(name):
        _discard(name, label)


def discard_newer(name: str, label: str) -> None:
    labels = [snapshot.name for snapshot in listing(name)]
    for newer in reversed(labels[labels.index(label) + 1 :]):
        _discard(name, newer)


def _discard(name: str, label: str) -> None:
    """Renamed first, so that half a snapshot is never listed."""
    doomed = directory(name) / ".deleted"
    files.remove(doomed)
    with contextlib.suppress(FileNotFoundError):
        (directory(name) / label).rename(doomed)
    files.remove(doomed)


def saved(name: str, label: str) -> Path:
    return directory(name) / label


def workspaces(name: str, label: str) -> tuple[Path, Path] | None:
    return saved(name, label) / "workspace", store.workspace(name)


def other_changes(name: str, label: str) -> list[Change]:
    return compare(saved(name, label) / "home", store.home(name), "home")
