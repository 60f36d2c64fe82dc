"""`keyless start`."""

import argparse

from ..._backends.choice import for_this_host
from ..._base.errors import KeylessError
from ..._gate import brake, converge
from .. import alive
from ..output import remark, say
from ..verb import NAME, Verb


def start(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    state = backend.settings.find(name).sandbox.state
    brake.release(name)
    if state != "present":
        raise KeylessError(f"{name} has state: stopped in the inventory. Set it to present, and run site.yml.")
    converge.reapply(remark)
    backend.resume(name)
    alive.follow(backend, name)
    say(f"{name} may run again.")
    return 0


VERB = Verb(start, "let a stopped sandbox run again", [NAME], ["alpha"])
