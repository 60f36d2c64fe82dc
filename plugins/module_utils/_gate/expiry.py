"""The timer that ends an expired opening's tunnels, and clears it away. New requests are refused without it."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

from .._base import files, roots
from .._base.changes import Run
from .._base.commands import wait_until
from .._base.errors import KeylessError
from .._model.opening import Opening, in_force
from .._systems.services import lifecycle
from . import clock, converge, openings, revocation, services, squid, store, wanted
from .store import Roster

# It looks at the clock, since a long sleep would not count the time for which the host is suspended.
_TICK_SECONDS = 0.5
_RETRY_SECONDS = 5
_OVERDUE_SECONDS = 15


def ensure_timer(run: Run) -> None:
    lifecycle.ensure(run, services.timer())


def faults() -> list[str]:
    """What would let a tunnel outlast its opening."""
    held = store.load_roster().openings
    if held and lifecycle.manager().pid(services.timer()) is None:
        return [f"{services.TIMER}, which ends the tunnels of an expired opening, does not run"]
    if any(each.until + _OVERDUE_SECONDS < time.time() for each in held):
        return [f"an opening has expired, and {services.TIMER} has not cleared it away"]
    return []


def at(roster: Roster, now: float) -> Roster:
    callers = {name: replace(each, openings=in_force(each.openings, now)) for name, each in roster.callers.items()}
    return replace(roster, callers=callers)


def lapsed(connections: list[squid.Connection], roster: Roster, now: float) -> list[squid.Connection]:
    """Those that only an expired opening allowed. Any that the roster does not know may be a newer one's."""
    unknown = revocation.no_longer_allowed(connections, roster, roster)
    return [each for each in revocation.no_longer_allowed(connections, roster, at(roster, now)) if each not in unknown]


class Timer:
    def __init__(self, warn: Callable[[str], None]) -> None:
        self._warn, self._complaint = warn, ""
        self._ended: set[Opening] = set()

    def run(self) -> NoReturn:
        library, seen, due = roots.CURRENT.resolve(), None, 0.0
        while True:
            if roots.COMMAND.exists() and roots.CURRENT.exists() and roots.CURRENT.resolve() != library:
                # An older release must not write the gate's configuration.
                os.execv(roots.COMMAND, list(services.timer().command))
            changed = [path.stat().st_mtime_ns for path in (store.STATE, openings.DIRECTORY) if path.exists()]
            if changed != seen or time.time() >= due:
                seen, due = changed, self.tend()
            time.sleep(_TICK_SECONDS)

    def tend(self) -> float:
        """Returns when it is due again."""
        try:
            due = self._tend(store.load_roster(), time.time())
            self._complaint = ""
            return due
        except BlockingIOError:
            return 0
        except (KeylessError, OSError) as error:
            if self._complaint != str(error):
                self._complaint = str(error)
                self._warn(f"The gate's openings cannot be brought up to date: {error}")
            return time.time() + _RETRY_SECONDS

    def _tend(self, roster: Roster, now: float) -> float:
        held = roster.openings
        expired = held - set(in_force(held, now))
        ends = {each.until for each in held}
        # A command that was cut short may have changed the records or the configuration, and not yet the roster.
        configured = clock.deadlines_in(files.read_text(squid.CONFIG_FILE) or "")
        if not expired and held == set(openings.stored()) and configured <= ends:
            return min(ends, default=math.inf)
        # A gate that is down holds no tunnel, and it is not for a timer to start it.
        if squid.loaded_digest(roster.base_port) is None:
            return now + 1
        if expired - self._ended:
            self._end_tunnels(roster, now)
            self._ended = expired
        with files.locked(converge.LOCK, wait=False):
            converge.converge(wanted.load(), Run(False, self._warn))
        return 0

    def _end_tunnels(self, roster: Roster, now: float) -> None:
        """It takes no lock and writes no file, since an agent can fill the disk."""

        def open_now() -> list[squid.Connection]:
            return squid.open_connections(roster.base_port, store.load_key(wanted.MANAGER) or "")

        ending = lapsed(open_now(), roster, now)
        revocation.cut(ending, self._warn)
        if ending and not wait_until(lambda: set(ending).isdisjoint(open_now()), 5):
            self._warn(revocation.RESTARTED_INSTEAD)
            lifecycle.manager().restart(services.gate())
