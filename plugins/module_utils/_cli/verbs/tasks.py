"""`keyless tasks`."""

import argparse

from ..._backends.choice import for_this_host
from ..._sandbox.tasks import record
from .. import task_reports
from ..output import say
from ..verb import JSON, Verb, argument


def tasks(options: argparse.Namespace) -> int:
    name, stored = options.name, record.every()
    found = [each for each in stored.tasks if name in (None, each.name, each.template, each.origin)]
    if name is not None and not (found or stored.faults):
        for_this_host().settings.find(name)
    task_reports.report(task_reports.current(found), options.json)
    stored.require_whole()
    if not (found or options.json):
        say(f"{name or 'This host'} has no tasks. `keyless task` starts one.")
    return 0


VERB = Verb(
    tasks,
    "list the tasks, with their outcomes, costs and changes",
    [argument("name", metavar="NAME", nargs="?", help="only those that began with this sandbox"), JSON],
    ["", "alpha --json"],
)
