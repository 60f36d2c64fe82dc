"""`keyless show`."""

from __future__ import annotations

import argparse
import codecs
import contextlib
import sys
from collections.abc import Iterator

from ..._base.display import printable
from ..._sandbox.tasks import record, summary, transcript_file
from ..._sandbox.tasks.record import Task
from .. import task_reports
from ..output import say, say_json, timestamp
from ..task_reports import dollars, length
from ..verb import JSON, Verb, argument, flag

_LISTED = 30
_INDENT = 10


def show(options: argparse.Namespace) -> int:
    task = record.find(options.task)
    if options.follow:
        return _follow(task, options.json)
    (task,), transcript = task_reports.current([task]), _transcript(task.name, 0)[0]
    if options.json:
        say_json({**summary.as_json(task), "transcript": transcript})
    else:
        say(_as_text([*_request(task), *_outcome(task)]))
        sys.stdout.write(transcript and f"\n{transcript}")
    return 0


def _follow(task: Task, as_json: bool) -> int:
    if not as_json:
        say(_as_text(list(_request(task))) + "\n")
    position = 0
    for now in task_reports.until_ended(task.name):
        task, (text, position) = now, _transcript(now.name, position)
        if text:
            say_json({"transcript": text}, indent=None) if as_json else sys.stdout.write(text)
        sys.stdout.flush()
    say_json(summary.as_json(task), indent=None) if as_json else say("\n" + _as_text(list(_outcome(task))))
    return 0


def _transcript(name: str, position: int) -> tuple[str, int]:
    """Its whole characters from there on, and where they end. It was made safe to print as it was written."""
    with contextlib.suppress(FileNotFoundError), transcript_file.path(name).open("rb") as file:
        file.seek(position)
        text, taken = codecs.utf_8_decode(file.read(), "replace", False)
        return text, position + taken
    return "", position


def _request(task: Task) -> Iterator[tuple[str, str]]:
    yield "Task", f"{task.name}, for {task.agent} in a copy of {task.origin}"
    yield "Queued", f"{timestamp(task.queued)} by {summary.user_name(task.user)}"
    bounds = (task.timeout and length(task.timeout), task.budget and dollars(task.budget))
    yield "Bounds", ", ".join(each for each in bounds if each)
    yield "Check", task.check or ""
    yield "Prompt", task.prompt.strip("\n")


def _outcome(task: Task) -> Iterator[tuple[str, str]]:
    bill, result = task.bill, task.result
    yield "State", f"{task.state}. {task.detail}" if task.detail else task.state
    if task.started:
        yield "Ran", f"from {timestamp(task.started)}, for {length(summary.seconds(task))}"
        tokens = (
            ""
            if bill.input_tokens is None
            else f", {bill.input_tokens:,} tokens in and {bill.output_tokens or 0:,} out"
        )
        yield "Cost", f"{dollars(bill.cost)} for {bill.calls} model call{'s' * (bill.calls != 1)}{tokens}"
    yield "Refused", _listed([f"{host} ({count})" for host, count in bill.refused.items()])
    if result:
        yield "Commits", _listed([f"{each.id[:10]} {each.subject}" for each in result.commits])
        yield "Files", _listed([f"{change:<7}  {path}" for path, change in result.files.items()])
        yield "Lines", f"+{result.insertions} -{result.deletions}" if result.files else ""
        yield "Not saved", _listed(list(result.unsaved))
    yield "Warnings", _listed(list(task.warnings))


def _listed(items: list[str]) -> str:
    """A line break in an item must not pass for the start of another."""
    lines = [printable(each, keep="\\") for each in items[:_LISTED]]
    return "\n".join([*lines, *[f"and {len(items) - _LISTED} more, which --json lists"] * (len(items) > _LISTED)])


def _as_text(fields: list[tuple[str, str]]) -> str:
    shown = ((title, printable(text, keep="\n\t\\").replace("\n", "\n" + " " * _INDENT)) for title, text in fields)
    return "\n".join(title.ljust(_INDENT) + text for title, text in shown if text)


VERB = Verb(
    show,
    "show a task's record and transcript",
    [argument("task", metavar="TASK"), flag("--follow", "go on until it ends", "-f"), JSON],
    ["alpha-1", "alpha-1 --follow"],
    "With --follow, --json prints one object a line: parts of the transcript, and last the record.",
)
