"""What the host keeps about each task. A task has the name of its copy, and its record outlasts that."""

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, Optional

from ..._base import files, records, roots, state
from ..._base.errors import KeylessError
from . import marks

DIRECTORY = marks.RECORDS
Outcome = Literal["done", "failed", "check failed", "out of budget", "timed out", "cancelled", "interrupted"]
_FILE = "task.json"
_MOST_WARNINGS = 30


@dataclass(frozen=True)
class Bill:
    """As the gate and the proxy have it."""

    #: In dollars. These three are None if the proxy could not be asked.
    cost: Optional[float] = None
    input_tokens: Optional[int] = None
    output_tokens: Optional[int] = None
    calls: int = 0
    #: Whether its last model call was refused for want of money, its own or its template's.
    is_out_of_budget: bool = False
    #: How often each host was refused.
    refused: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Commit:
    id: str
    subject: str


@dataclass(frozen=True)
class Result:
    """What the agent has made. Every text in it is the sandbox's own."""

    #: The commit at which it began, and the tip of its branch.
    base: Optional[str] = None
    head: Optional[str] = None
    commits: tuple[Commit, ...] = ()
    #: Each changed path, with "added", "changed" or "deleted".
    files: Mapping[str, str] = field(default_factory=dict)
    insertions: int = 0
    deletions: int = 0
    #: Work that is only in the copy, in words. Such a copy is never deleted to make room.
    unsaved: tuple[str, ...] = ()


@dataclass(frozen=True)
class Task:
    name: str
    template: str
    #: The sandbox whose baseline it begins with: the template, or a copy of it.
    origin: str
    agent: str
    prompt: str
    #: The uid of who handed it over.
    user: int
    #: The first of the attempts that were handed over together.
    first_attempt: str
    #: Times are in seconds since 1970.
    queued: float
    check: Optional[str] = None
    timeout: Optional[int] = None
    budget: Optional[float] = None
    #: Whether it takes the source of `origin` anew, in place of that baseline.
    is_anew: bool = False
    started: Optional[float] = None
    ended: Optional[float] = None
    outcome: Optional[Outcome] = None
    #: Why, where the outcome does not say it all. For a queued task, what it waits for.
    detail: str = ""
    agent_status: Optional[int] = None
    check_status: Optional[int] = None
    bill: Bill = Bill()
    result: Optional[Result] = None
    #: What went wrong around it and changed no outcome, such as a `notify` command that failed.
    warnings: tuple[str, ...] = ()
    #: Whether `notify` has had its turn at the outcome.
    is_announced: bool = False

    @property
    def state(self) -> str:
        return self.outcome or ("running" if self.started else "queued")


class Records(NamedTuple):
    #: Oldest first.
    tasks: list[Task]
    #: Why each of the others cannot be read.
    faults: list[str]

    def require_whole(self) -> None:
        if self.faults:
            raise KeylessError("\n".join(self.faults))


FORMAT = state.Format(records.to_json, lambda stored: records.from_json(Task, stored))


def directory(name: str) -> Path:
    """Closed to all but root. It also holds the transcript and the commits."""
    return DIRECTORY / name


def is_name(text: str) -> bool:
    return 0 < len(text) < 100 and "/" not in text and not text.startswith(".")


def exists(name: str) -> bool:
    """Even if it is damaged."""
    return is_name(name) and (directory(name) / _FILE).exists()


def load(name: str) -> Optional[Task]:
    return FORMAT.load(directory(name) / _FILE) if is_name(name) else None


def find(name: str) -> Task:
    task = load(name)
    if task is None:
        raise KeylessError(f"There is no task {name!r} on this host. `keyless tasks` lists them.")
    return task


def read(names: Iterable[str]) -> Records:
    """A damaged record holds up no other task."""
    found, faults = [], []
    for name in names:
        try:
            found.append(load(name))
        except KeylessError as error:
            faults.append(str(error))
    return Records(sorted(filter(None, found), key=turn), faults)


def every() -> Records:
    return read(sorted(path.parent.name for path in DIRECTORY.glob(f"*/{_FILE}")))


def unended() -> list[Task]:
    return [task for task in read(marks.open_names()).tasks if task.outcome is None]


def turn(task: Task) -> tuple[float, int, str]:
    return task.queued, len(task.name), task.name


def make_directory(name: str) -> None:
    files.write_all(files.outdated(files.directory(path, 0o700) for path in (DIRECTORY, directory(name))))


def save(task: Task) -> None:
    make_directory(task.name)
    files.write(FORMAT.entry(directory(task.name) / _FILE, task))


def locked() -> AbstractContextManager[None]:
    return files.locked(roots.RUN / "task-records.lock")


def update(name: str, /, **changes: Any) -> Task:
    """It keeps what another process has changed, and never brings back a record that was deleted."""
    with locked():
        before = find(name)
        if (now := replace(before, **changes)) != before:
            save(now)
    return now


def add_warning(name: str, text: str) -> None:
    with locked():
        task = load(name)
        if task and text not in task.warnings and len(task.warnings) < _MOST_WARNINGS:
            save(replace(task, warnings=(*task.warnings, text)))
