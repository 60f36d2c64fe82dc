"""`keyless log`: the gate's and the firewall's decisions, in one stream."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import sys
import time
from collections.abc import Callable, Iterable, Sequence

from .._backends.jail import links, pflog
from .._base import system
from .._base.display import printable
from .._base.errors import KeylessError
from .._gate import decisions
from .._gate.decisions import Decision
from .._sandbox.review.work import operations
from .output import remark, say, say_json, timestamp

_POLL_SECONDS = 0.3


def firewall_lines() -> list[str]:
    """A workstation has no firewall log: its sandboxes have no route to refuse."""
    try:
        return pflog.stored_lines() if system.NAME == "freebsd" else []
    except KeylessError as error:
        remark(str(error))
        return []


def _of_firewall(name: str, lines: Sequence[str]) -> list[Decision]:
    link = links.require().links.get(name) if lines else None
    return [found for line in lines if link and (found := pflog.parse(line, link))]


def _without_probes(name: str, found: Iterable[Decision]) -> list[Decision]:
    runs = decisions.probe_runs(name)
    return [each for each in found if not any(run.explains(each) for run in runs)]


def recent(name: str, since: float, firewall: Sequence[str]) -> list[Decision]:
    """Oldest first, and without those that `keyless verify` caused."""
    with contextlib.closing(decisions.Tail(name)) as tail:
        found = [*decisions.rotated(name, since), *tail.read(), *_of_firewall(name, firewall)]
    return sorted(_without_probes(name, (each for each in found if each.time >= since)), key=lambda each: each.time)


def as_json(decision: Decision) -> dict[str, object]:
    return {**dataclasses.asdict(decision), "time": timestamp(decision.time)}


def as_text(decision: Decision) -> str:
    verdict = "allowed" if decision.allowed else "DENIED"
    details = [*([] if decision.allowed else [decision.reason]), *([str(decision.status)] if decision.status else [])]
    request = printable(f"{decision.action} {decision.target}")
    return f"{timestamp(decision.time)}  {decision.by:<8}  {verdict:<7}  {request}  {' '.join(details)}".rstrip()


def log(options: argparse.Namespace) -> int:
    name = options.name
    operations().settings(name)

    def show(found: list[Decision]) -> None:
        found = found if options.probes or not found else _without_probes(name, found)
        for each in sorted(found, key=lambda each: each.time):
            if not (options.denied and each.allowed):
                say_json(as_json(each), indent=None) if options.json else say(as_text(each))
        sys.stdout.flush()

    with contextlib.ExitStack() as stack:
        tail = stack.enter_context(contextlib.closing(decisions.Tail(name)))
        live: Callable[[], list[str]] = list
        if options.follow and system.NAME == "freebsd":
            live = stack.enter_context(pflog.live_lines())
        stored = firewall_lines()
        show([*decisions.rotated(name), *tail.read(), *_of_firewall(name, stored)])
        shown = set(stored)
        while options.follow:
            time.sleep(_POLL_SECONDS)
            show([*tail.read(), *_of_firewall(name, [line for line in live() if line not in shown])])
    return 0
