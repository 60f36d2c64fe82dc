"""The gate's and the firewall's decisions, as several verbs read and show them."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable

from .._base.errors import KeylessError
from .._gate import decisions
from .._gate.decisions import Decision
from .._sandbox.backend import Backend
from .output import remark, timestamp


def firewall_log(backend: Backend) -> Callable[[str], list[Decision]]:
    try:
        return backend.firewall_log()
    except KeylessError as error:
        remark(str(error))
        return lambda _name: []


def without_probes(name: str, found: Iterable[Decision]) -> list[Decision]:
    runs = decisions.probe_runs(name)
    return [each for each in found if not any(run.explains(each) for run in runs)]


def recent(name: str, since: float, of_firewall: Iterable[Decision] = ()) -> list[Decision]:
    """Oldest first, and without those that `keyless verify` caused."""
    with contextlib.closing(decisions.Tail(name)) as tail:
        found = [*decisions.rotated(name, since), *tail.read(), *of_firewall]
    return sorted(without_probes(name, (each for each in found if each.time >= since)), key=lambda each: each.time)


def as_json(decision: Decision) -> dict[str, object]:
    return {**dataclasses.asdict(decision), "time": timestamp(decision.time)}
