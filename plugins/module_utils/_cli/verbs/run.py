"""`keyless run`. With a command it never gets here, since main.py starts that without a parser."""

import argparse

from ..verb import ENDS_AS_ITS_COMMAND, NAME, Verb


def run(options: argparse.Namespace) -> int:
    return int(options.refuse("it needs a command"))


VERB = Verb(
    run,
    "run a command in a sandbox",
    [NAME],
    ['alpha -- claude -p "Fix the failing test"'],
    ENDS_AS_ITS_COMMAND,
    usage="keyless run NAME -- COMMAND [ARGUMENT...]",
    needs_root=False,
)
