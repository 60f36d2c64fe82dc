"""`keyless up`."""

import argparse

from ..._backends.choice import for_this_host
from ..._base.changes import Run
from ..._base.errors import KeylessError
from ..._sandbox.live import control, marks
from .. import alive
from ..output import remark, say
from ..verb import NAME, Verb


def up(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    sandbox = backend.settings.ready(name).sandbox
    if backend.lives_on and not backend.usage(name).running:
        raise KeylessError(f"The jail {name} is not running. Run site.yml, or `keyless start {name}`.")
    if not marks.needs_service(sandbox, backend.lives_on) and not backend.lives_on:
        marks.put_up(name)
    if marks.needs_service(sandbox, backend.lives_on):
        control.ensure(Run(False, remark), sandbox)
        alive.wait_for(backend, name)
    ports = "".join(f" Its port {each.port} is at 127.0.0.1:{each.port}." for each in sandbox.ports)
    say(f"{name} is up. `run`, `shell` and `attach` join it.{'' if backend.lives_on else ports}")
    return 0


VERB = Verb(
    up,
    "keep a sandbox alive, so that its commands share a network, /tmp and processes",
    [NAME],
    ["alpha"],
    "It stays up through a reboot, until `keyless down`. A jail is always up.",
)
