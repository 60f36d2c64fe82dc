"""Copy pf's refusals into a log for each jail. The system's own log is shared, so one jail's flood rotates all away."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Callable, Mapping, Sequence

from ..._base import files, roots
from ..._base.errors import KeylessError
from ..._gate import decisions, queries, store, wanted
from ..._gate.journal.keeper import SECONDS_BETWEEN_ROUNDS, Keeper
from ..._gate.journal.layout import Log, logs_in
from . import links, pflog

_RECORDING = roots.RUN / "firewall-log.lock"
_SECONDS_BEFORE_RETRY = 10


def gap() -> str:
    advice = "pf's refusals are not being recorded. Run `service pflog start`, and then site.yml."
    return "" if files.is_locked(_RECORDING) else advice


def append(lines: Sequence[str], after: Mapping[str, float]) -> dict[str, float]:
    """Of each jail's refusals, those later than its time in `after`. Returns the time of the last that it wrote."""
    written, every = {}, links.require().links if lines else {}
    lines = pflog.with_true_sources(lines, every.values())
    for name, link in every.items():
        own = [line for line in lines if link.address in line or link.interface in line]
        if found := [each for each in pflog.refusals(own, name) if each.time > after.get(name, 0)]:
            # A full disk loses these lines, and no later ones.
            with contextlib.suppress(OSError), Log(store.FIREWALL_LOGS, name).current.open("ab") as file:
                file.write(b"".join(map(decisions.firewall_line, found)))
            written[name] = found[-1].time
    return written


def _sizes() -> tuple[int, int]:
    settings = wanted.load().settings
    return settings.log_megabytes << 20, settings.logs_kept


def until_tcpdump_ends() -> None:
    store.FIREWALL_LOGS.mkdir(0o700, exist_ok=True)
    keeper, tended = Keeper(store.FIREWALL_LOGS, *_sizes()), 0.0
    with pflog.decoded("-i", "pflog0") as live, files.locked(_RECORDING):
        # What was refused while nothing recorded. A line has its time in whole seconds.
        before = {log.name: queries.time_of_last(log) + 1 for log in logs_in(store.FIREWALL_LOGS)}
        caught_up: dict[str, float] = {}
        for lines in pflog.stored_lines():
            caught_up.update(append(lines, before))
        for lines in live:
            append(lines, caught_up)
            if time.monotonic() - tended >= SECONDS_BETWEEN_ROUNDS:
                keeper.size, keeper.kept = _sizes()
                keeper.round()
                tended = time.monotonic()


def _end(*_signal: object) -> None:
    raise SystemExit


def record(say: Callable[[str], None]) -> None:
    # So that tcpdump ends too.
    signal.signal(signal.SIGTERM, _end)
    # A flood of packets must not take a processor from the gate.
    os.nice(10)
    said = ""
    while True:
        try:
            until_tcpdump_ends()
            problem = "tcpdump cannot read pflog0. Run `service pflog start`."
        except (KeylessError, OSError) as error:
            problem = str(error)
        if problem != said:
            say(said := problem)
        time.sleep(_SECONDS_BEFORE_RETRY)
