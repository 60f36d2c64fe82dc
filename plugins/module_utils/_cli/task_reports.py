"""Tasks as several verbs show them, and waiting for them."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._base import display
from .._base.display import printable
from .._base.errors import KeylessError
from .._gate import register
from .._sandbox.tasks import control, record, summary
from .._sandbox.tasks.record import Task
from .output import remark, say, say_json

STATUSES = {"done": 0, "failed": 1, "check failed": 3, "out of budget": 4, "timed out": 5, "cancelled": 6}
STATUSES["interrupted"] = 7
ABOUT_STATUSES = "It ends with " + ", ".join(f"{status} for {outcome}" for outcome, status in STATUSES.items()) + "."
POLL_SECONDS = 0.1
_PROMPT_WIDTH = 40


def current(tasks: Sequence[Task]) -> list[Task]:
    """With the bill so far of each that runs, and what each queued one waits for."""
    return [task if task.outcome else _running(task) if task.started else _queued(task) for task in tasks]


def _running(task: Task) -> Task:
    from .._sandbox.tasks import billing

    with contextlib.suppress(KeylessError):
        return replace(task, bill=billing.of(task.name, task.queued, lambda _text: None, settled=False))
    return task


def _queued(task: Task) -> Task:
    if not control.is_dispatching():
        return replace(task, detail=f"The service {control.SERVICE.name} does not run. `keyless wait` starts it.")
    if task.detail:
        return task
    waiting = (each for each in record.unended() if each.state == "queued")
    line = [each for each in waiting if each.template == task.template and not register.has(each.name)]
    first = min([task, *line], key=record.turn)
    return (
        task if first.name == task.name else replace(task, detail=f"It is in line behind {first.name}. {first.detail}")
    )


def length(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, rest = divmod(int(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )


def dollars(amount: float | None) -> str:
    return "?" if amount is None else f"${amount:.{4 if 0 < amount < 0.01 else 2}f}"


def _row(task: Task) -> tuple[str, ...]:
    bill, result = task.bill, task.result
    tokens = "?" if bill.input_tokens is None else f"{bill.input_tokens:,}/{bill.output_tokens or 0:,}"
    made = (
        (str(len(result.files)), f"+{result.insertions} -{result.deletions}", str(len(result.commits)))
        if result
        else ("-",) * 3
    )
    spent = ("-", "-") if task.state == "queued" else (dollars(bill.cost), tokens)
    prompt = printable(" ".join(task.prompt.lstrip()[:400].split()), keep="\\")
    prompt = prompt if len(prompt) <= _PROMPT_WIDTH else f"{prompt[: _PROMPT_WIDTH - 3]}..."
    return task.name, task.state, length(summary.seconds(task)), *spent, *made, str(len(bill.refused)), prompt


def _notes(task: Task) -> Iterator[str]:
    unsaved = (f"Not saved outside its copy: {each}" for each in (task.result.unsaved if task.result else ()))
    for text in filter(None, (task.detail.strip().partition("\n")[0], *unsaved, *task.warnings)):
        yield f"{task.name}: {printable(text, keep=chr(92))}"


def report(tasks: Sequence[Task], as_json: bool) -> None:
    if as_json:
        say_json({task.name: summary.as_json(task) for task in tasks})
    elif tasks:
        heading = ("TASK", "STATE", "TIME", "COST", "TOKENS IN/OUT", "FILES", "LINES", "COMMITS", "REFUSED", "PROMPT")
        say("\n".join([display.table([heading, *map(_row, tasks)]), *(one for task in tasks for one in _notes(task))]))


def until_ended(name: str) -> Iterator[Task]:
    """The record, again and again, and last with its outcome. It says so when a queued task cannot go on."""
    task, said, since = record.find(name), "", time.monotonic()
    if task.outcome is None:
        control.wake()
    while task.outcome is None:
        yield task
        time.sleep(POLL_SECONDS)
        task = record.find(name)
        if task.state == "queued" and time.monotonic() > since + 5:
            since, reason = time.monotonic(), _queued(task).detail.strip()
            if reason and reason != said:
                remark(f"{name} waits. {printable(said := reason, keep=chr(92))}")
    yield task


def wait_for(names: Sequence[str], as_json: bool) -> int:
    """The status of the first that is not done."""
    ended = []
    for name in names:
        records = until_ended(name)
        while (task := next(records)).outcome is None:
            pass
        ended.append(task)
    report(ended, as_json)
    return next(filter(None, (STATUSES[task.state] for task in ended)), 0)
