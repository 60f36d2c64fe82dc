"""Questions about a sandbox's logs, answered without reading them whole."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from . import decisions, store
from .decisions import Decision, ProbeRun
from .journal import index
from .journal.layout import Log, Part, opened
from .journal.reading import Reading


class Refusals(NamedTuple):
    total: int
    #: Oldest first.
    last: list[Decision]


def logs_of(name: str) -> list[Log]:
    return [Log(store.DECISIONS, name), Log(store.FIREWALL_LOGS, name)]


def without_probes(found: Iterable[Decision], runs: Sequence[ProbeRun]) -> Iterator[Decision]:
    second, near = None, runs
    for each in found:
        if each.time != second:
            second, near = each.time, [run for run in runs if run.start <= each.time <= run.end]
        if not (near and any(run.explains(each) for run in near)):
            yield each


def refusals(name: str, since: float, shown: int) -> Refusals:
    """Without those that `keyless verify` caused."""
    runs = [run for run in decisions.probe_runs(name) if run.end >= since]
    found = [_refusals_in(log, since, shown, runs) for log in logs_of(name)]
    last = sorted((one for each in found for one in each.last), key=lambda one: one.time)
    return Refusals(sum(each.total for each in found), last[-shown:])


def _refusals_in(log: Log, since: float, shown: int, runs: Sequence[ProbeRun]) -> Refusals:
    def read(part: Part, block: index.Block) -> list[Decision]:
        found = decisions.parsed(block.read(part).split(b"\n"))
        return list(without_probes((each for each in found if each.time >= since and not each.allowed), runs))

    total, holding = 0, []
    with Reading(log, since) as reading:
        known = index.load(log)
        for part in reading.parts:
            for block in (block for block in index.blocks(part, known) if block.refusals and block.last >= since):
                is_plain = block.first >= since and not any(
                    r.start <= block.last and block.first <= r.end for r in runs
                )
                if count := block.refusals if is_plain else sum(each.requests for each in read(part, block)):
                    total += count
                    holding.append((part, block))
        last: list[Decision] = []
        while holding and len(last) < shown:
            last[:0] = read(*holding.pop())
    return Refusals(total, last[-shown:])


def led_to_a_private_address(name: str, host: str) -> bool:
    """When the gate last looked it up for this sandbox."""
    needle = f" host={host} port=".encode()
    patterns = (decision + rb" method=\S+" + re.escape(needle) for decision in (b"allowed", b"internal_address"))
    with Reading(Log(store.DECISIONS, name)) as reading:
        return reading.last_match(needle, *patterns).startswith(b"internal_address")


def time_of_last(log: Log) -> float:
    for path in reversed(log.paths()):
        with contextlib.suppress(IndexError), opened(path) as part:
            return index.blocks(part, index.load(log))[-1].last
    return 0
