"""`keyless cancel`."""

import argparse

from ..._base import progress
from ..._sandbox.tasks import control, record
from .. import task_reports
from ..output import say
from ..verb import JSON, Verb, argument


def cancel(options: argparse.Namespace) -> int:
    names = [record.find(name).name for name in dict.fromkeys(options.task)]
    with progress.step("Cancelling"):
        control.cancel_all(names)
    tasks = list(map(record.find, names))
    if options.json:
        task_reports.report(tasks, as_json=True)
    for task in () if options.json else tasks:
        if task.outcome == "cancelled":
            say(f"{task.name} is cancelled." + " Its work so far is kept." * bool(task.started))
        else:
            say(f"{task.name} had ended already: {task.outcome}.")
    return 0


VERB = Verb(
    cancel,
    "end tasks, or take them out of the line",
    [argument("task", metavar="TASK", nargs="+"), JSON],
    ["alpha-1", "alpha-2 alpha-3"],
    "It returns when the agent's processes are gone and its work is saved.",
)
