"""What a sandbox's logs say of a stretch of its work: its model calls, and the hosts that it was refused."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from . import charges, decisions, queries
from .decisions import Decision
from .journal.reading import Reading

_FOR_WANT_OF_MONEY = ("budget_spent", "task_budget_spent")
# The gate's refusals that are about a host. The firewall's all are.
_OF_A_HOST = ("unlisted_host", "internal_address", "reserved_port")


class Tally(NamedTuple):
    #: Those that the proxy may have charged for.
    calls: list[Decision]
    #: Whether the last call to begin was refused for want of money.
    is_out_of_budget: bool
    #: By `host:port`.
    refused: Counter[str]

    @property
    def answered(self) -> int:
        return sum(each.requests for each in self.calls if each.status == 200)


def of(name: str, since: float) -> Tally:
    """Without what `keyless verify` caused."""
    return count(queries.without_probes(decisions.parsed(_lines(name, since)), decisions.probe_runs(name)), since)


def _lines(name: str, since: float) -> Iterator[bytes]:
    for log in queries.logs_of(name):
        with Reading(log, int(since)) as reading:
            # Most of a busy log is what got through to other hosts, which need not be parsed.
            yield from (line for line in reading.lines() if b" route=" in line or b"allowed method=" not in line)


def count(found: Iterable[Decision], since: float) -> Tally:
    calls, last = [], None
    refused: Counter[str] = Counter()
    # A line's time is in whole seconds.
    for each in (each for each in found if each.time >= int(since)):
        if each.by == "firewall" or each.reason in _OF_A_HOST:
            refused[each.target] += each.requests
        elif charges.is_inference(each) and not (each.call and each.began < since):
            if charges.may_be_charged(each):
                calls.append(each)
            # A call is logged as it ends, which can be after a later one was refused. One given up tells nothing.
            if each.status and (last is None or each.began >= last.began):
                last = each
    return Tally(calls, last is not None and last.cause in _FOR_WANT_OF_MONEY, refused)
