"""`keyless stop`."""

import argparse
import functools
import os
import syslog
import time
from collections.abc import Callable

from ..._backends.choice import for_this_host
from ..._base.commands import wait_until
from ..._base.errors import KeylessError
from ..._gate import brake, converge, register
from ..output import remark, say, timestamp
from ..verb import NAME, Verb

_PATIENCE_SECONDS = 0.5


def stop(options: argparse.Namespace) -> int:
    """Each step is tried whatever became of the one before it, as on a full disk."""
    backend, name = for_this_host(), options.name
    # site.yml takes a sandbox's settings away for a while before it narrows them.
    if name not in backend.with_files():
        backend.settings.find(name)
    closed: list[bool] = []
    registered = register.copies_of(name)
    with_files = backend.with_files() if registered else ()
    copies = [each for each in registered if each in with_files]
    steps: dict[str, Callable[[], None]] = {
        "noting that it must stay stopped": lambda: brake.put_on(name, timestamp(time.time())),
        "ending its processes": lambda: backend.halt(name),
        **{f"ending the processes of {each}": functools.partial(backend.halt, each) for each in copies},
        "closing the gate to it": lambda: closed.append(_close_the_gate()),
        "ending what started meanwhile": lambda: backend.settle(name),
        **{f"ending what started meanwhile in {each}": functools.partial(backend.settle, each) for each in copies},
    }
    problems = []
    for title, step in steps.items():
        try:
            step()
        except (KeylessError, OSError) as error:
            problems.append(f"{title}: {error}")
    if problems:
        raise KeylessError("\n".join([f"Only part of stopping {name} worked. Mend this, and run it again:", *problems]))
    gate = "the gate is closed to it" if all(closed) else "the gate closes to it once another change to it is done"
    say(f"{name} is stopped, and {gate}. Its files are kept. `keyless start {name}` undoes this.")
    if copies:
        say(f"So are its copies: {', '.join(copies)}.")
    return 0


def _close_the_gate() -> bool:
    """False if the gate is busy. Nothing runs in the sandbox by now, so a child process waits for it instead."""
    if wait_until(_closes_at_once, _PATIENCE_SECONDS):
        return True
    if os.fork() == 0:
        try:
            os.setsid()
            for stream in range(3):
                os.dup2(os.open(os.devnull, os.O_RDWR), stream)
            converge.reapply(syslog.syslog)
        except (KeylessError, OSError) as error:
            syslog.syslog(syslog.LOG_ERR, f"keyless stop could not close the gate: {error}")
        finally:
            os._exit(0)
    return False


def _closes_at_once() -> bool:
    try:
        converge.reapply(remark, wait=False)
    except BlockingIOError:
        return False
    return True


VERB = Verb(
    stop,
    "end a sandbox's processes and connections, and close the gate to it",
    [NAME],
    ["alpha"],
    "Its files stay. It stays stopped through a reboot and site.yml, until `keyless start`. So do its copies.",
)
