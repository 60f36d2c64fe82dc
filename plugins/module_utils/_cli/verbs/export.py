"""`keyless export`."""

import argparse
import sys

from ..._backends.choice import for_this_host
from ..._sandbox.backend import BASELINE
from ..._sandbox.review import history
from ..changes import write_patch
from ..output import remark
from ..verb import NAME, SINCE, Verb, flag

_INCOMPLETE = 3


def export(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    label = history.choose(backend, name, options.snapshot)
    exact = not sys.stdout.isatty()
    written = write_patch(backend, name, label, everything=options.all, raw=options.raw, exact=exact, agents_only=True)
    if written.left_out:
        remark(
            f"The patch is incomplete (files: {written.files}, left out: {written.left_out}). "
            f"`keyless reset {name}` would lose what is left out."
        )
        return _INCOMPLETE
    if not written.files:
        advice = f" `keyless export {name} {BASELINE}` takes all of the work." if label != BASELINE else ""
        remark(f"There is nothing to export since {label}.{advice}")
        return 1
    remark(f"Exported the changes since {label} (files: {written.files}).")
    return 0


VERB = Verb(
    export,
    "print the workspace's changes as a patch for `git apply`",
    [
        *(NAME, SINCE, flag("--all", "also the files that git ignores")),
        flag("--raw", "the files' own bytes, with paths from the workspace's top, for use outside a repository"),
    ],
    ["alpha > work.patch", "alpha baseline | git apply", "alpha --raw | git --git-dir=/dev/null apply"],
    "It holds committed and uncommitted work alike, but not the commits that you pushed in.\n"
    "It ends with 1 if there is nothing to export, and with 3 if it left work out, which it names.",
)
