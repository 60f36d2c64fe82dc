"""`keyless stop` and `keyless start`."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable

from .._base import files
from .._base.errors import KeylessError
from .._gate import brake, converge, wanted
from .._sandbox.review.work import operations
from .output import remark, say, timestamp


def _update_gate() -> None:
    with files.locked(converge.LOCK):
        converge.converge(wanted.load(), check_mode=False, warn=remark)


def stop(options: argparse.Namespace) -> int:
    """Each step is tried whatever became of the one before it, as on a full disk."""
    host, name = operations(), options.name
    host.settings(name)
    steps: dict[str, Callable[[], None]] = {
        "noting that it must stay stopped": lambda: brake.put_on(name, timestamp(time.time())),
        "ending its processes": lambda: host.halt(name),
        "closing the gate to it": _update_gate,
        "ending what started meanwhile": lambda: host.settle(name),
    }
    problems = []
    for title, step in steps.items():
        try:
            step()
        except (KeylessError, OSError) as error:
            problems.append(f"{title}: {error}")
    if problems:
        raise KeylessError("\n".join([f"Only part of stopping {name} worked. Mend this, and run it again:", *problems]))
    say(f"{name} is stopped, and the gate is closed to it. Its files are kept. `keyless start {name}` undoes this.")
    return 0


def start(options: argparse.Namespace) -> int:
    host, name = operations(), options.name
    if host.settings(name).state != "present":
        brake.release(name)
        raise KeylessError(f"{name} has state: stopped in the inventory. Set it to present, and run site.yml.")
    brake.release(name)
    _update_gate()
    host.resume(name)
    say(f"{name} may run again.")
    return 0
