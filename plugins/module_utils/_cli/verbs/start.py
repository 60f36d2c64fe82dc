"""`keyless start`."""

import argparse

from ..._backends.choice import for_this_host
from ..._base.errors import KeylessError
from ..._gate import brake, converge, register
from ..._sandbox.launch import may_run
from .. import alive
from ..output import remark, say
from ..verb import NAME, Verb


def start(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    state = backend.settings.find(name).sandbox.state
    if brake.holder(name) not in (name, None):
        raise KeylessError(brake.notice(name))
    brake.release(name)
    if state != "present":
        declared = f"{name} has state: stopped in the inventory. Set it to present, and run site.yml."
        raise KeylessError(register.stopped_notice(name) or declared)
    converge.reapply(remark)
    backend.resume(name)
    alive.follow(backend, name)
    say(f"{name} may run again.")
    for copy in (each for each in register.copies_of(name) if not register.obstacle(each)):
        launch = backend.settings.load(copy)
        if launch and may_run(launch.sandbox):
            backend.resume(copy)
            alive.follow(backend, copy)
            say(f"So may its copy {copy}.")
    return 0


VERB = Verb(start, "let a stopped sandbox run again", [NAME], ["alpha"])
