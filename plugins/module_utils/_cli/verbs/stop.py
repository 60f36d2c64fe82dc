"""`keyless stop`."""

import argparse
import time
from collections.abc import Callable

from ..._backends.choice import for_this_host
from ..._base.errors import KeylessError
from ..._gate import brake, converge
from ..output import remark, say, timestamp
from ..verb import NAME, Verb


def stop(options: argparse.Namespace) -> int:
    """Each step is tried whatever became of the one before it, as on a full disk."""
    backend, name = for_this_host(), options.name
    backend.settings.find(name)
    steps: dict[str, Callable[[], None]] = {
        "noting that it must stay stopped": lambda: brake.put_on(name, timestamp(time.time())),
        "ending its processes": lambda: backend.halt(name),
        "closing the gate to it": lambda: converge.reapply(remark),
        "ending what started meanwhile": lambda: backend.settle(name),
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


VERB = Verb(
    stop,
    "end a sandbox's processes and connections, and close the gate to it",
    [NAME],
    ["alpha"],
    "Its files stay. It stays stopped through a reboot and site.yml, until `keyless start`.",
)
