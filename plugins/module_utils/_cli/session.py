"""Run one command in a sandbox, on the operator's streams."""

import gc
import os
from collections.abc import Sequence

_KILLED = 128 + 9


def run_in(name: str, command: Sequence[str]) -> int:
    # Imports make many objects and no garbage.
    gc.disable()
    from .._backends.choice import for_this_host
    from .._base import disks
    from .._sandbox import resets
    from .._sandbox.tasks import marks
    from .output import remark
    from .relay import Relay

    # A closed standard stream would be mistaken for the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    backend = for_this_host()
    resets.finish(backend, name, remark)
    # It starts all the same if it can, so that room can be made from inside.
    if notice := disks.notice():
        remark(notice)
    relay = Relay()
    terminal = {variable: os.environ[variable] for variable in ("TERM", "COLORTERM") if variable in os.environ}
    starting = backend.started(name, command, relay.streams, terminal)
    with marks.using(name), starting as session, relay.running(session.send_signal):
        gc.freeze()
        gc.enable()
        status = session.wait()
    if status == _KILLED and relay.mend_terminal():
        remark(f"The command was killed: by a stop, reset or restart of {name}, for want of memory, or from inside.")
    return status
