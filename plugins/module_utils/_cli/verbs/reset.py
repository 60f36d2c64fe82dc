"""`keyless reset`."""

import argparse
import contextlib
import dataclasses
import sys

from ..._backends.choice import for_this_host
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._gate import brake
from ..._sandbox.review import history
from ..changes import change_lines
from ..output import remark, say, say_json
from ..verb import JSON, NAME, SINCE, Verb, flag

_LOSSES_SHOWN = 20


def reset(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    lost = history.losses(backend, name, options.snapshot, options.refresh)
    goal = "a new copy of its source" if options.refresh else lost.snapshot
    was_running = backend.usage(name).running
    _announce(options, goal, lost)
    agreed = options.yes or _agrees()
    if agreed and not options.yes:
        # The agent went on working while the question stood.
        backend.halt(name)
        shown, lost = lost, history.losses(backend, name, lost.snapshot, options.refresh)
        if not ({*lost.changes} <= {*shown.changes} and {*lost.newer_snapshots} <= {*shown.newer_snapshots}):
            remark("There is more to lose than there was.")
            _announce(options, goal, lost)
            agreed = _agrees()
    try:
        if agreed:
            backend.reset(name, lost.snapshot, options.refresh, remark)
    finally:
        if was_running and not brake.is_on(name) and not backend.usage(name).running:
            with contextlib.suppress(KeylessError):
                backend.resume(name)
    if options.json:
        changes = [one._asdict() for one in lost.changes]
        say_json({"sandbox": name, "reset": agreed, **dataclasses.asdict(lost), "changes": changes})
    elif agreed:
        say(f"{name} is back at {goal}.")
    if not agreed:
        remark("Nothing was reset. Answer yes, or add --yes.")
    return int(not agreed)


def _announce(options: argparse.Namespace, goal: str, lost: history.Losses) -> None:
    name, lines = options.name, change_lines(lost.changes)
    if len(lines) > _LOSSES_SHOWN:
        lines[_LOSSES_SHOWN:] = [f"and more: `keyless diff {name} {lost.snapshot}` lists all {len(lost.changes)}"]
    if lost.newer_snapshots:
        lines.append(f"the newer snapshots: {', '.join(lost.newer_snapshots)}")
    heading = f"Resetting {name} to {goal} ends its processes" + (", and loses:" if lines else ". No change was found.")
    account = "\n".join([heading, *lines, *(printable(note, keep="\\") for note in lost.notes)])
    if not options.json:
        say(account)
    elif not options.yes:
        sys.stderr.write(account + "\n")


def _agrees() -> bool:
    if not sys.stdin or not sys.stdin.isatty():
        return False
    sys.stdout.flush()
    sys.stderr.write("Reset? [y/N] ")
    sys.stderr.flush()
    return sys.stdin.readline().strip().lower() in ("y", "yes")


VERB = Verb(
    reset,
    "go back to a snapshot",
    [
        *(NAME, SINCE, flag("--refresh", "go back to the start, with a new copy of the source")),
        *(flag("--yes", "do not ask", "-y"), JSON),
    ],
    ["alpha", "alpha baseline --yes", "alpha --refresh"],
    "It says what would be lost, and asks. It ends with 1 if nothing was reset.",
)
