"""A task's record as scripts get it: from `--json`, and on the standard input of `notify`."""

from __future__ import annotations

import pwd
import time

from ..._base import records
from ..._base.records import Json
from ..._gate.journal.lines import timestamp
from .record import Result, Task


def seconds(task: Task) -> float | None:
    """From the start of the agent."""
    return None if task.started is None else max((task.ended or time.time()) - task.started, 0)


def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def as_json(task: Task) -> Json:
    times = {name: getattr(task, name) for name in ("queued", "started", "ended")}
    made = records.to_json(task.result or Result())
    return {
        **records.pick(task, "name", "template", "origin", "agent", "first_attempt", "prompt", "check", "timeout"),
        **records.pick(task, "budget", "state", "outcome", "detail", "agent_status", "check_status", "warnings"),
        "user": user_name(task.user),
        **{name: moment and timestamp(moment) for name, moment in times.items()},
        "seconds": (length := seconds(task)) and round(length, 1),
        **records.pick(task.bill, "cost", "input_tokens", "output_tokens", "calls", "refused"),
        # Null until the work has been looked at, which differs from no work.
        **(made if task.result else dict.fromkeys(made)),
    }
