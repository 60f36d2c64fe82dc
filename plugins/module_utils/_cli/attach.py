"""`keyless attach`."""

from __future__ import annotations

import argparse
import os

from .._base.errors import KeylessError
from .._gate import brake
from .._sandbox import attach as tmux
from .._sandbox.review.work import operations
from .output import say


def attach(options: argparse.Namespace) -> int:
    name = options.name
    state = operations().settings(name).state
    if not options.detach and not (os.isatty(0) and os.isatty(1)):
        raise KeylessError("attach needs a terminal. Use `ssh -t`, or add --detach.")
    # What a stopped sandbox last showed can still be read.
    opens = bool(options.command) or not tmux.is_open(name)
    if opens or options.detach:
        brake.require_off(name, state)
        tmux.open_window(name, options.command)
    if not options.detach:
        tmux.join(name)
    say(f"{'Started' if opens else 'The session is there already'}. `keyless attach {name}` joins it.")
    return 0
