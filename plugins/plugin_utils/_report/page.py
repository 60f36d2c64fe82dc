"""The fleet as one HTML page, which runs no script and loads nothing."""

from __future__ import annotations

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...module_utils._base import records
from ...module_utils._sandbox.last_verify import RESULTS
from ...module_utils._sandbox.reporting.figures import Figures
from . import sections, wording
from .markup import Markup, table, tag
from .sections import aside, badge

_STYLE = Path(__file__).with_name("style.css")
_LONGEST_REASON = 1000


class Host(NamedTuple):
    name: str
    figures: Figures | None
    #: Without figures: "unreachable" or "no figures", and why.
    state: str = "answers"
    reason: str = ""


def read_host(name: str, result: Mapping[str, Any]) -> Host:
    """From the registered result of the module `_figures`."""
    if "figures" not in result:
        reason = str(result.get("msg") or "It gave no answer.").strip()[:_LONGEST_REASON]
        return Host(name, None, "unreachable" if result.get("unreachable") else "no figures", reason)
    try:
        host = Host(name, records.from_json(Figures, json.loads(result["figures"])))
        # Figures that cannot be drawn must spoil no other host's.
        _summary(host, ""), _section(host, "")
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, OSError) as error:
        return Host(name, None, "no figures", f"Its answer cannot be read: {error}"[:_LONGEST_REASON])
    return host


def render(hosts: list[Host], now: float) -> str:
    style = _STYLE.read_text("utf-8")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", "Agent sandboxes"),
        tag("style", Markup(style)),
    ]
    anchored = [(host, f"host-{number}") for number, host in enumerate(hosts, 1)]
    numbers = ("Sandboxes", "Copies", "Active tasks", "Openings", "Spent this period")
    headings = ["Host", "State", *numbers, "Last verify"]
    body = [
        tag(
            "header", tag("h1", "Agent sandboxes"), aside(f"{wording.count(len(hosts), 'host')}, {wording.moment(now)}")
        ),
        tag("section", table(headings, [_summary(*each) for each in anchored], "hosts", numbers)),
        [_section(*each) for each in anchored],
    ]
    return f"<!DOCTYPE html>\n{tag('html', tag('head', head), tag('body', tag('main', body)), lang='en').source}\n"


def _state(host: Host) -> Markup:
    if host.figures and host.figures.proxy_answers is False:
        return badge("unreachable", "proxy unreachable")
    if host.figures and host.figures.problems:
        return badge("", wording.count(len(host.figures.problems), "problem"), "warn")
    return badge(host.state)


def _spent(figures: Figures) -> str:
    known = [each.spent for each in figures.budgets if each.spent is not None]
    if figures.budgets and not known:
        return "unknown"
    return ("at least " if len(known) < len(figures.budgets) else "") + wording.dollars(sum(known))


def _summary(host: Host, anchor: str) -> list[object]:
    start, figures = [tag("a", host.name, href=f"#{anchor}"), _state(host)], host.figures
    if figures is None:
        return [*start, *[None] * 6]
    copies, tasks = sum(each.template != each.name for each in figures.sandboxes), sections.task_totals(figures)
    results = Counter(each.verified.result if each.verified else "never" for each in figures.sandboxes)
    return [
        *start,
        len(figures.sandboxes) - copies,
        copies,
        "unknown" if figures.tasks is None else tasks["running"] + tasks["queued"],
        len(figures.openings),
        _spent(figures),
        [[badge(each, f"{results[each]} {each}"), " "] for each in (*RESULTS, "never") if results[each]],
    ]


def _section(host: Host, anchor: str) -> Markup:
    content = sections.of_host(host.figures) if host.figures else tag("p", host.reason, class_="problem")
    return tag("section", tag("h2", host.name, " ", _state(host)), content, id=anchor)
