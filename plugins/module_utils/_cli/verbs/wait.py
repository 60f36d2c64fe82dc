"""`keyless wait`."""

import argparse

from ..._sandbox.tasks import record
from .. import task_reports
from ..output import remark
from ..verb import JSON, Verb, argument


def wait(options: argparse.Namespace) -> int:
    if options.task:
        return task_reports.wait_for([record.find(name).name for name in dict.fromkeys(options.task)], options.json)
    stored = record.every()
    status = task_reports.wait_for(_under_way(stored.tasks), options.json)
    # A task that cannot be read may be the newest, and may have failed.
    stored.require_whole()
    if not stored.tasks:
        remark("This host has no tasks.")
    return status


def _under_way(tasks: list[record.Task]) -> list[str]:
    """With the newest, so that a task that has failed at once is not taken for a success."""
    handovers = {each.first_attempt for each in tasks if each.outcome is None or each is tasks[-1]}
    return [each.name for each in tasks if each.first_attempt in handovers]


VERB = Verb(
    wait,
    "wait until tasks have ended",
    [argument("task", metavar="TASK", nargs="*", help="if left out, the newest and all that have not ended"), JSON],
    ["alpha-1", "alpha-1 alpha-2 --json", ""],
    task_reports.ABOUT_STATUSES.replace(", 4", ",\n4") + "\nOf several tasks, the first that is not done decides.",
)
