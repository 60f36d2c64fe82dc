"""`keyless export`."""

import argparse
import sys

from ..._backends.choice import for_this_host
from ..._sandbox.backend import BASELINE
from ..._sandbox.review import history
from ..changes import write_patch
from ..output import remark
from ..verb import NAME, SINCE, Verb, flag


def export(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    label = history.choose(backend, name, options.snapshot)
    count = write_patch(backend, name, label, options.all, exact=not sys.stdout.isatty())
    if not count:
        advice = f" `keyless export {name} {BASELINE}` takes all of the work." if label != BASELINE else ""
        remark(f"There is nothing to export since {label}.{advice}")
    else:
        remark(f"Exported the changes since {label} (files: {count}).")
    return int(not count)


VERB = Verb(
    export,
    "print the workspace's changes as a patch for `git apply`",
    [NAME, SINCE, flag("--all", "also the files that git ignores")],
    ["alpha > work.patch", "alpha baseline | git apply"],
    "It holds committed and uncommitted work alike. It ends with 1 if there is nothing to export.",
)
