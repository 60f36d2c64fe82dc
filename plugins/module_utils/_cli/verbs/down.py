"""`keyless down`."""

import argparse

from ..._backends.choice import for_this_host
from ..._base.changes import Run
from ..._base.errors import KeylessError
from ..._sandbox.live import control, marks
from ..output import remark, say
from ..verb import NAME, Verb


def down(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    sandbox = backend.settings.find(name).sandbox
    if backend.lives_on:
        raise KeylessError(f"A jail is always up. `keyless stop {name}` ends its processes.")
    marks.put_down(name)
    if marks.is_held(name):
        # It gives the services time to end.
        control.settled([name])
    backend.halt(name)
    is_declared = marks.needs_service(sandbox, backend.lives_on)
    if not is_declared:
        control.remove(Run(False, remark), name)
    until = f", until `keyless up {name}`, site.yml or a reboot" if is_declared else ""
    say(f"{name} is down{until}. Each command now gets a sandbox of its own.")
    return 0


VERB = Verb(
    down,
    "end a live sandbox, with its services and all its commands",
    [NAME],
    ["alpha"],
    "Its workspace and home stay. Unlike after `keyless stop`, a new command may run.",
)
