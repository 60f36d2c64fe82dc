"""A host's figures in Prometheus's text format. All are gauges, and one that is unknown has no sample."""

from __future__ import annotations

import typing
from collections.abc import Iterable, Iterator, Mapping
from urllib.parse import quote

from .._sandbox import last_verify
from .._sandbox.reporting.figures import Figures
from .._sandbox.tasks.record import Outcome

_STATES = ("running", "idle", "stopped", "down", "kept")
_TASK_STATES = ("queued", "running", *typing.get_args(Outcome))

Sample = tuple[Mapping[str, str], "float | None"]
Family = tuple[str, str, Iterable[Sample]]


def as_text(figures: Figures) -> str:
    lines = []
    for name, summary, samples in (*_of_sandboxes(figures), *_of_budgets(figures), *_of_the_host(figures)):
        known = [f"keyless_{name}{_labels(labels)} {_number(value)}" for labels, value in samples if value is not None]
        lines += [f"# HELP keyless_{name} {summary}", f"# TYPE keyless_{name} gauge", *known] if known else []
    return "\n".join(lines)


def _labels(labels: Mapping[str, str]) -> str:
    pairs = ",".join(f'{name}="{_escaped(value)}"' for name, value in labels.items())
    return f"{{{pairs}}}" if pairs else ""


def _escaped(text: str) -> str:
    """As in a URL. No quote, backslash or newline is left, and no two texts come out alike."""
    return quote(text, ":[]*", errors="surrogateescape")


def _number(value: float) -> str:
    return f"{value:.9f}".rstrip("0").rstrip(".")


def _of_sandboxes(figures: Figures) -> Iterator[Family]:
    every = [({"sandbox": each.name, "template": each.template}, each) for each in figures.sandboxes]
    states = [
        ({**labels, "state": state}, each.state == state)
        for labels, each in every
        for state in dict.fromkeys((*_STATES, each.state))
    ]
    yield "sandbox_state", "1 for the state that the sandbox is in.", states
    for what in ("disk", "memory"):
        uses = [(labels, getattr(each, what)) for labels, each in every]
        yield f"sandbox_{what}_used_bytes", f"The {what} that it uses.", [(labels, use.used) for labels, use in uses]
        yield f"sandbox_{what}_limit_bytes", f"Its limit on {what}.", [(labels, use.limit) for labels, use in uses]
    refusals = [(labels, each.refusals) for labels, each in every]
    yield "sandbox_recent_refusals", "Its refused requests in the last 24 hours.", refusals
    times = [(labels, each.verified.time if each.verified else 0) for labels, each in every]
    yield "verify_timestamp_seconds", "When keyless verify last probed it. 0 for never.", times
    checks = [
        ({**labels, "result": result}, list(each.verified.checks.values()).count(result))
        for labels, each in every
        if each.verified
        for result in last_verify.RESULTS
    ]
    yield "verify_checks", "The checks of the last keyless verify, by result.", checks


def _of_budgets(figures: Figures) -> Iterator[Family]:
    every = [({"template": each.sandbox}, each) for each in figures.budgets]
    for name, summary, field in (
        ("spent_dollars", "What a declared sandbox and its copies have spent in this period.", "spent"),
        ("limit_dollars", "What they may spend in a period.", "limit"),
        ("reset_timestamp_seconds", "When this period ends.", "resets"),
    ):
        yield f"budget_{name}", summary, [(labels, getattr(each, field)) for labels, each in every]
    yield "proxy_up", "Whether the proxy answers this host.", [({}, figures.proxy_answers)]


def _of_the_host(figures: Figures) -> Iterator[Family]:
    tasks = [
        ({"template": template, "state": state.replace(" ", "_")}, counts.get(state, 0))
        for template, counts in figures.task_counts.items()
        for state in _TASK_STATES
    ]
    yield "tasks", "The recorded tasks, by state.", tasks if figures.tasks is not None else []
    ends = [({"sandbox": each.sandbox, "destination": each.destination}, each.until) for each in figures.openings]
    yield "opening_expiry_timestamp_seconds", "When an opening of keyless allow closes.", ends
    if refusals := figures.refusals:
        hosts = {**refusals.steady, "other": refusals.total - sum(refusals.steady.values())}
        counts = [({"destination": host}, count) for host, count in hosts.items()]
        yield "destination_recent_refusals", "Refused requests for a host in the last 24 hours.", counts
    yield "status_problems", "How many problems keyless status met in gathering these.", [({}, len(figures.problems))]
