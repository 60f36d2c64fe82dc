"""Ask the proxy about each budget, with the key that it belongs to. A copy has no key, so nothing counts twice."""

from __future__ import annotations

import re
import time
from dataclasses import replace
from typing import Any, NamedTuple
from urllib.parse import urlencode

from ..._base.errors import KeylessError
from ..._gate import spend, store
from ..._gate.wanted import Wanted
from ..._model.host import Upstream
from ..._systems.litellm.keys import Key
from . import periods
from .figures import Budget
from .periods import Call

# A record has some 13 kB, and the proxy serves no one else while it writes a page.
_PAGE, _MOST_PAGES = 100, 30
_UNREADABLE = (LookupError, TypeError, ValueError, AttributeError)


class Found(NamedTuple):
    budgets: list[Budget]
    proxy_answers: bool | None
    problems: list[str]


def every(gate: Wanted, now: float, with_history: bool) -> Found:
    budgets, answers, problems = [], None, []
    for sandbox in (each for each in gate.sandboxes if each.models):
        budget = Budget(sandbox.name, sandbox.budget.usd, sandbox.budget.per)
        try:
            if sandbox.state != "present":
                budget = replace(budget, note="The proxy does not answer the key of a stopped sandbox.")
            elif answers is False:
                budget = replace(budget, note="The proxy does not answer.")
            elif gate.upstream and (key := store.load_key(sandbox.name)):
                answers = True
                budget, made = _at_present(budget, gate.upstream, key, now)
                budget = _with_history(budget, gate.upstream, key, made, now) if with_history else budget
            else:
                raise KeylessError("It has no key at a proxy. Run site.yml.")
        except spend.Unreachable as error:
            answers, budget = False, replace(budget, note="The proxy does not answer.")
            problems.append(f"Spend is unknown. {error}")
        except KeylessError as error:
            budget = replace(budget, note=str(error))
            problems.append(f"{sandbox.name}: {error}")
        budgets.append(budget)
    return Found(budgets, answers, problems)


def _time(row: dict[str, Any], field: str) -> float | None:
    # Python 3.9 reads a fraction only with three digits or six.
    moment = Key({field: re.sub(r"\.[0-9]+", "", row.get(field) or "")}).time(field)
    return moment.timestamp() if moment else None


def _at_present(budget: Budget, upstream: Upstream, key: str, now: float) -> tuple[Budget, float]:
    """Also when the key was made."""
    reply = spend.ask(upstream, key, "/key/info")
    try:
        info = (reply.json() or {})["info"]
        spent, resets, made = float(info["spend"]), _time(info, "budget_reset_at"), _time(info, "created_at")
    except _UNREADABLE:
        raise KeylessError(f"The proxy does not tell this key's spend (HTTP {reply.status}). Run site.yml.") from None
    # LiteLLM zeroes the spend a while after the period ends.
    while budget.per and resets and resets <= now:
        spent, resets = 0.0, periods.shifted(resets, budget.per, 1)
    return replace(budget, spent=spent, resets=resets if budget.per else None), made or 0


def _with_history(budget: Budget, upstream: Upstream, key: str, made: float, now: float) -> Budget:
    """A key is told only its own calls, and not those of one that it has replaced."""
    spans, known_from, note = periods.spans(budget.per, budget.resets, made, now), made, ""
    try:
        calls, is_whole = _calls(upstream, key, spans[0][0], now)
    except KeylessError as error:
        return replace(budget, note=f"Its course is unknown. {error}")
    if not is_whole:
        known_from, note = min(calls).time, f"Only the last {len(calls):,} paid calls are drawn."
        spans = [*(span for span in spans[:-1] if span[0] >= known_from), spans[-1]]
    return replace(budget, periods=tuple(periods.courses(spans, calls, known_from, budget.spent or 0, now)), note=note)


def _calls(upstream: Upstream, key: str, since: float, now: float) -> tuple[list[Call], bool]:
    """The newest that cost something, and whether they are all."""
    start, end = (time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(one)) for one in (since, now + 1))
    query = {"start_date": start, "end_date": end, "min_spend": 1e-12, "sort_order": "desc", "page_size": _PAGE}
    # A call that ends meanwhile shifts the pages, so a record can come twice.
    found: dict[str, Call] = {}
    for page in range(1, _MOST_PAGES + 1):
        reply = spend.ask(upstream, key, "/spend/logs/v2?" + urlencode({**query, "page": page}), most_bytes=32 << 20)
        try:
            rows = (reply.json() or {})["data"]
            # A call is charged when it ends.
            found.update({row["request_id"]: Call(_time(row, "endTime") or now, float(row["spend"])) for row in rows})
        except _UNREADABLE:
            raise KeylessError(f"The proxy does not give its records to this key (HTTP {reply.status}).") from None
        if len(rows) < _PAGE:
            return list(found.values()), True
    return list(found.values()), False
