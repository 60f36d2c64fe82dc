"""`keyless here`."""

from __future__ import annotations

import argparse
import os
from collections.abc import Sequence

from ..._gate import register
from .. import directories
from ..session import run_in
from ..verb import ENDS_AS_ITS_COMMAND, Verb, argument

# A command that was meant for a subdirectory could do harm at the top.
_BELOW = """\
cd "./$1" 2>/dev/null || {
  echo "keyless: $0 lacks this subdirectory. Start at the project's top, or run \\`keyless reset $0 --refresh\\`." >&2
  exit 125
}
shift && exec "$@"
"""


def here(options: argparse.Namespace) -> int:
    if options.misplaced:
        options.refuse("put -- before the command")
    directory = directories.current()
    name = directories.copy_for(directory, options.template, is_worked_in=True)
    return run_in(name, _started_in(directory, name, options.command or ["bash"]))


def _started_in(directory: str, name: str, command: Sequence[str]) -> Sequence[str]:
    copy = register.load(name)
    below = os.path.relpath(directory, copy.source) if copy else "."
    return command if below == "." else ["/bin/sh", "-c", _BELOW, name, below, *command]


VERB = Verb(
    here,
    "work in a sandbox with a copy of the current directory",
    [
        argument("--from", dest="template", metavar="NAME", help="the sandbox to copy, if several allow copies"),
        argument("misplaced", nargs="*", help=argparse.SUPPRESS),
    ],
    ["-- claude", "--from alpha -- npm test", ""],
    "The sandbox is made at first use, with the files that you can read. Without a command, it opens a shell.\n"
    + ENDS_AS_ITS_COMMAND,
    usage="keyless here [--from NAME] [-- COMMAND [ARGUMENT...]]",
    takes_command=True,
)
