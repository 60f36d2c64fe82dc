"""One host's figures, as the page and Prometheus both get them. Times are in seconds since 1970, and money in dollars.

None stands for a figure that is unknown, or a limit that is not set.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Optional

from ..last_verify import Verified


class Use(NamedTuple):
    used: Optional[int] = None
    limit: Optional[int] = None


@dataclass(frozen=True)
class Sandbox:
    name: str
    #: Its own name, unless it is a copy.
    template: str
    state: str
    note: str = ""
    disk: Use = field(default_factory=Use)
    memory: Use = field(default_factory=Use)
    #: In the last 24 hours.
    refusals: int = 0
    verified: Optional[Verified] = None
    #: The one for which `keyless here` made it.
    directory: Optional[str] = None


@dataclass(frozen=True)
class Opening:
    sandbox: str
    destination: str
    until: float


class Point(NamedTuple):
    time: float
    spent: float


@dataclass(frozen=True)
class Period:
    start: float
    end: float
    #: What had been spent in it by each time. They begin later than the period where earlier calls are unknown.
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Budget:
    """That of a declared sandbox, together with all its copies."""

    sandbox: str
    limit: Optional[float]
    per: Optional[str]
    spent: Optional[float] = None
    resets: Optional[float] = None
    #: Oldest first.
    periods: tuple[Period, ...] = ()
    #: Why something is missing.
    note: str = ""


@dataclass(frozen=True)
class Task:
    name: str
    state: str
    agent: str
    prompt: str
    queued: float
    detail: str = ""
    seconds: Optional[float] = None
    cost: Optional[float] = None
    #: How many files it changed, and how many lines it added and deleted.
    files: Optional[int] = None
    insertions: int = 0
    deletions: int = 0


@dataclass(frozen=True)
class Refused:
    #: The sandbox's own text.
    destination: str
    requests: int
    sandboxes: tuple[str, ...]


@dataclass(frozen=True)
class Refusals:
    """Of hosts, in the last 24 hours."""

    total: int = 0
    #: Most refused first.
    most: tuple[Refused, ...] = ()
    #: The requests for a choice of hosts that changes only once an hour.
    steady: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Figures:
    time: float
    #: Each template is followed by its copies.
    sandboxes: tuple[Sandbox, ...] = ()
    budgets: tuple[Budget, ...] = ()
    #: None if there was nothing to ask it.
    proxy_answers: Optional[bool] = None
    openings: tuple[Opening, ...] = ()
    #: The latest, newest first.
    tasks: Optional[tuple[Task, ...]] = ()
    #: Of all recorded tasks, by template and state.
    task_counts: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    refusals: Optional[Refusals] = Refusals()
    problems: tuple[str, ...] = ()
