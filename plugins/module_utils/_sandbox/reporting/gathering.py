"""Gather a host's figures. A part that cannot be read becomes a problem, and spoils no other."""

from __future__ import annotations

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..._base import disks
from ..._base.errors import KeylessError
from ..._gate.wanted import Wanted
from ..._model.egress import authority
from .. import last_verify
from ..backend import Backend
from ..tasks import record
from . import budgets, refusals
from .figures import Figures, Opening, Sandbox, Task, Use

T = TypeVar("T")

MOST_TASKS = 50
_LONGEST_TEXT = 2000


def gather(backend: Backend, gate: Wanted, rows: Mapping[str, Mapping[str, Any]], with_history: bool) -> Figures:
    """`rows` are those of `keyless status`. The history of the spend takes many requests to the proxy."""
    now, problems = time.time(), list(filter(None, (backend.gap_in_the_log(), disks.notice())))

    def attempt(what: str, read: Callable[..., T], *arguments: object) -> T | None:
        try:
            return read(*arguments)
        except (KeylessError, OSError) as error:
            problems.append(f"{what} cannot be read. {error}")
            return None

    sandboxes = [
        _sandbox(name, row, attempt(f"The last verify of {name}", last_verify.load, name)) for name, row in rows.items()
    ]
    sandboxes.sort(key=lambda each: (each.template, len(each.name), each.name))
    tasks, faults = attempt("The tasks", record.every) or (None, [])
    problems += (f"A task is left out. {fault}" for fault in faults)
    spending = budgets.every(gate, now, with_history)
    # A task's log outlasts its copy.
    logged = {*rows, *(each.name for each in tasks or () if (each.ended or now) > now - 86400)}
    refused = attempt("The refusals", refusals.of, sorted(logged), now)
    return Figures(
        time=now,
        sandboxes=tuple(sandboxes),
        budgets=tuple(spending.budgets),
        proxy_answers=spending.proxy_answers,
        openings=tuple(Opening(each.sandbox, authority(*each.destination), each.until) for each in gate.openings),
        tasks=None if tasks is None else tuple(_task(each, now) for each in reversed(tasks[-MOST_TASKS:])),
        task_counts=_counts(tasks or (), [each.name for each in gate.sandboxes if each.copies]),
        refusals=refused,
        problems=(*spending.problems, *problems),
    )


def _sandbox(name: str, row: Mapping[str, Any], verified: last_verify.Verified | None) -> Sandbox:
    disk, memory = (Use(row[what]["used"], row[what]["limit"]) for what in ("disk", "memory"))
    template = row["template"] or name
    return Sandbox(name, template, row["state"], row["note"], disk, memory, row["refusals"], verified, row["directory"])


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


def _task(task: record.Task, now: float) -> Task:
    result = task.result or record.Result()
    return Task(
        name=task.name,
        state=task.state,
        agent=task.agent,
        prompt=_cut(task.prompt),
        queued=task.queued,
        detail=_cut(task.detail),
        seconds=None if task.started is None else (task.ended or now) - task.started,
        cost=task.bill.cost,
        files=len(result.files) if task.result else None,
        insertions=result.insertions,
        deletions=result.deletions,
    )


def _counts(tasks: Sequence[record.Task], templates: Sequence[str]) -> dict[str, dict[str, int]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter, {name: Counter() for name in templates})
    for task in tasks:
        counts[task.template][task.state] += 1
    return {template: dict(states) for template, states in sorted(counts.items())}
