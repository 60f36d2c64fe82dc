"""`keyless attach`."""

import argparse
import os

from ..._backends.choice import for_this_host
from ..._base.errors import KeylessError
from ..._gate import brake
from ..._sandbox import attach as tmux
from ..._sandbox.live import marks
from ..output import say
from ..verb import NAME, Verb, flag


def attach(options: argparse.Namespace) -> int:
    name = options.name
    state = for_this_host().settings.find(name).sandbox.state
    if not options.detach and not (os.isatty(0) and os.isatty(1)):
        raise KeylessError("attach needs a terminal. Use `ssh -t`, or add --detach.")
    # What a stopped sandbox last showed can still be read.
    opens = bool(options.command) or not tmux.is_open(name)
    if opens or options.detach:
        brake.require_off(name, state)
        tmux.open_window(name, options.command)
    if not options.detach:
        marks.lift_down(name)
        tmux.join(name)
    say(f"{'Started' if opens else 'The session is there already'}. `keyless attach {name}` joins it.")
    return 0


VERB = Verb(
    attach,
    "join a sandbox's tmux session, which outlives your connection",
    [NAME, flag("--detach", "start it, and do not join", "-d")],
    ["alpha", "alpha -- claude", '--detach alpha -- claude -p "Fix the failing test"'],
    "A command gets a new window. C-b d leaves the session running.",
    usage="keyless attach [--detach] NAME [-- COMMAND [ARGUMENT...]]",
    takes_command=True,
)
