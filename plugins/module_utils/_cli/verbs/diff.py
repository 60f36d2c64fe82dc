"""`keyless diff`."""

import argparse

from ..._backends.choice import for_this_host
from ..._base.display import printable
from ..._sandbox.review import history
from ..changes import change_lines, clutter_among, write_patch
from ..output import remark, say, say_json
from ..verb import JSON, NAME, SINCE, Verb, either, flag


def diff(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    found = history.since(backend, name, options.snapshot)
    label, changes, notes = found.snapshot, found.changes, found.notes
    if options.json:
        say_json({"sandbox": name, "snapshot": label, "changes": [one._asdict() for one in changes], "notes": notes})
    else:
        lines = change_lines(
            changes, clutter_among(changes, backend, name, label) if changes and not options.all else None
        )
        say("\n".join([f"Since {label}:", *lines]) if changes else f"No changes since {label}.")
        for note in notes:
            remark(printable(note, keep="\\"))
    if options.patch:
        write_patch(backend, name, label, everything=options.all, raw=True, exact=False, agents_only=False)
    return int(options.exit_code and bool(changes))


VERB = Verb(
    diff,
    "list what changed since a snapshot",
    [
        *(NAME, SINCE, flag("--exit-code", "end with 1 if anything changed")),
        flag("--all", "also list the files that git ignores, and the caches in the home"),
        either(flag("--patch", "show the changed lines of the workspace too", "-p"), JSON),
    ],
    ["alpha", "alpha baseline --patch"],
    "--json and --exit-code always take in every file.",
)
