"""What a copy has cost, and what it was refused. All of it comes from the gate and the proxy, none from the agent."""

from __future__ import annotations

import time
from collections.abc import Sequence

from ..._base.errors import KeylessError
from ..._gate import charges, meters, register, tally, wanted
from ..._gate.decisions import Decision
from ..._gate.meters import Totals
from ..backend import Warn
from .record import Bill

#: The proxy reads an abandoned answer to its end, and only then knows its cost.
SETTLE_SECONDS = 120
_POLL_SECONDS = 0.25
_HOSTS_KEPT = 100


def of(name: str, since: float, warn: Warn, settled: bool = True) -> Bill:
    """Ask before the copy is deleted. Unless `settled`, it waits for nothing, and lacks the calls in progress."""
    seen, totals = tally.of(name, since), None
    try:
        totals = _totals(name, since, seen.calls, settled)
    except KeylessError as error:
        warn(f"The cost of {name} is unknown. {error}")
    if totals and settled:
        if totals.pending:
            warn(f"{name} may cost more than is shown: the proxy has yet to finish {totals.pending} of its calls.")
        elif (missing := seen.answered - totals.calls) > 0:
            verdict = "may be more than is shown" if totals.calls else "is unknown"
            warn(f"The cost of {name} {verdict}: the proxy has no figures for {missing} of its calls.")
    refused = dict(seen.refused.most_common(_HOSTS_KEPT))
    if totals is None or (seen.answered and not totals.calls and not totals.pending):
        return Bill(None, None, None, seen.answered, seen.is_out_of_budget, refused)
    calls = max(totals.calls, seen.answered)
    return Bill(totals.cost, totals.input_tokens, totals.output_tokens, calls, seen.is_out_of_budget, refused)


def require_caps() -> None:
    upstream, problem = wanted.load().upstream, "A task cannot have a budget of its own"
    if upstream is None:
        raise KeylessError(f"{problem}: this host has no proxy that would count its calls. Leave out --budget.")
    try:
        has_meters = meters.read(upstream, meters.UNUSED) is not None
    except KeylessError as error:
        raise KeylessError(f"{problem} now. {error}") from error
    if not has_meters:
        raise KeylessError(
            f"{problem}: the proxy at {upstream.address}:{upstream.port} would not enforce it. Only the collection's "
            "own proxy does, from this release on. If it is that one, run site.yml on its host. Otherwise leave out "
            "--budget: the sandbox's budget still holds."
        )


def _totals(name: str, since: float, calls: Sequence[Decision], settled: bool) -> Totals:
    upstream, copy = wanted.load().upstream, register.load(name)
    if upstream is None and not calls:
        return Totals(0.0, 0, 0, 0)
    deadline = time.monotonic() + SETTLE_SECONDS
    while upstream and copy and (totals := meters.read(upstream, copy.meter, since)):
        if not (settled and totals.pending) or time.monotonic() > deadline:
            return totals
        time.sleep(_POLL_SECONDS)
    return _from_records(name, calls, settled)


def _from_records(name: str, calls: Sequence[Decision], settled: bool) -> Totals:
    """Where there is no meter, each call in the gate's log is looked up in LiteLLM's own records."""
    records = charges.Charges(lambda path: charges.ask_as(name, path), warn=None, waits=settled)
    found = list(filter(None, map(records.of, calls)))
    cost = round(sum(each.cost for each in found), 12)
    return Totals(cost, sum(each.input_tokens for each in found), sum(each.output_tokens for each in found), len(found))
