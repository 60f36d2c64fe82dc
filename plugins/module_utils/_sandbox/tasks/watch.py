"""Follow a task's log at the gate, for the hosts that it is refused and for the end of its money."""

from __future__ import annotations

import contextlib
import time

from ..._gate import decisions, queries, tally
from ..._gate.decisions import Decision
from ..._gate.journal.reading import Reading
from .notify import Notifier
from .record import Task

_SECONDS_BETWEEN_LOOKS = 0.2
# For the agent to say what has happened, and end by itself. Some would try again for ever.
_SECONDS_WITHOUT_MONEY = 3


class GateWatch(contextlib.ExitStack):
    def __init__(self, task: Task, notifier: Notifier) -> None:
        super().__init__()
        self._task, self._notifier = task, notifier
        self._readings = [self.enter_context(Reading(log, task.queued)) for log in queries.logs_of(task.name)]
        self._next_look = 0.0
        self._tally_is_due: float | None = None
        self.is_out_of_budget = False
        #: Of the last refusal for want of money.
        self.cause: str | None = None

    def look(self, at_once: bool = False) -> None:
        name, now = self._task.name, time.monotonic()
        if now < self._next_look and not at_once:
            return
        self._next_look = now + _SECONDS_BETWEEN_LOOKS
        for reading in self._readings:
            refusals = [each for each in decisions.parsed(reading.new_lines()) if not each.allowed]
            for each in queries.without_probes(refusals, decisions.probe_runs(name) if refusals else []):
                self._refused(each)
        self._notifier.tend()
        if self._tally_is_due is not None and (at_once or now >= self._tally_is_due):
            # A later call may have gone through, as when the budget's period has just ended.
            self._tally_is_due, self.is_out_of_budget = None, tally.of(name, self._task.queued).is_out_of_budget

    def _refused(self, refusal: Decision) -> None:
        counted = tally.count([refusal], 0)
        if counted.is_out_of_budget:
            self.cause = refusal.cause
            self._tally_is_due = self._tally_is_due or time.monotonic() + _SECONDS_WITHOUT_MONEY
        for host in counted.refused:
            self._notifier.refused(self._task.name, host)
