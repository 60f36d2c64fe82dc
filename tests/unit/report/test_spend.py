"""Budgets, their periods, and the course of the spend."""

import calendar
import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.http import Reply
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import spend, store
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.register import Copy
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.wanted import Wanted
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Access, Budget
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.reporting import budgets, periods

from tests.support.fleet_figures import DAY, HOUR, MIDNIGHT, NOW


def date(year, month, day):
    return calendar.timegm((year, month, day, 0, 0, 0))


def iso(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%S.12+00:00", time.gmtime(seconds))


class Proxy:
    def __init__(self):
        self.info = {"spend": 0, "budget_reset_at": iso(MIDNIGHT + DAY), "created_at": iso(NOW - 99 * DAY)}
        self.calls, self.asked, self.refused, self.is_down = [], [], (), False

    def ask(self, _upstream, key, path, **_options):
        route, query = urlsplit(path).path, parse_qs(urlsplit(path).query)
        self.asked.append((key, route))
        if self.is_down:
            raise spend.Unreachable("It does not answer.")
        if route in self.refused or key in self.refused:
            return Reply(401, None, b'{"error": {}}')
        if route == "/key/info":
            return Reply(200, None, json.dumps({"info": self.info}))
        size, newest_first = int(query["page_size"][0]), sorted(self.calls, reverse=True)
        page = newest_first[(int(query["page"][0]) - 1) * size :][:size]
        rows = [{"request_id": str(moment), "endTime": iso(moment), "spend": cost} for moment, cost in page]
        return Reply(200, None, json.dumps({"data": rows}))


@pytest.fixture
def proxy(monkeypatch):
    proxy = Proxy()
    monkeypatch.setattr(spend, "ask", proxy.ask)
    monkeypatch.setattr(store, "load_key", lambda name: name)
    return proxy


def found(*sandboxes, copies=(), with_history=True):
    return budgets.every(Wanted(sandboxes or (sandbox(),), object(), None, copies=copies), NOW, with_history)


def sandbox(name="alpha", **fields):
    return Access(name=name, **{"models": ("model",), **fields})


def ends(budget):
    return [round(period.points[-1].spent, 6) for period in budget.periods]


@pytest.mark.parametrize(
    ("per", "resets", "first", "count"),
    [
        ("1d", date(2030, 3, 15), date(2030, 3, 8), 7),
        ("1w", date(2030, 3, 18), date(2030, 2, 11), 5),
        ("1mo", date(2030, 4, 1), date(2030, 2, 1), 2),
        ("30d", date(2030, 4, 1), date(2030, 2, 1), 2),
        ("90m", NOW + 60, NOW + 60 - 7 * 5400, 7),
    ],
)
def test_periods_are_counted_back_from_the_next_reset(per, resets, first, count):
    spans = periods.spans(per, resets, 0, NOW)
    assert (spans[0][0], spans[-1][1], len(spans)) == (first, resets, count)
    assert all(before[1] == after[0] for before, after in zip(spans, spans[1:]))


def test_months_cross_the_new_year():
    assert periods.shifted(date(2030, 1, 1), "1mo", -1) == date(2029, 12, 1)
    assert periods.shifted(date(2029, 12, 1), "1mo", 1) == date(2030, 1, 1)


def test_spend_starts_from_nothing_in_each_period(proxy):
    proxy.calls, proxy.info["spend"] = [(MIDNIGHT - HOUR, 2), (MIDNIGHT, 0.5), (NOW - HOUR, 0.25)], 0.75
    (budget,) = found().budgets
    assert ends(budget) == [0, 0, 0, 0, 0, 2, 0.75]
    assert budget.periods[-1].points == ((MIDNIGHT, 0), (MIDNIGHT, 0.5), (NOW - HOUR, 0.75), (NOW, 0.75))


def test_a_replaced_key_begins_with_what_it_took_over(proxy):
    proxy.calls = [(NOW - 60, 1)]
    proxy.info.update(spend=4, created_at=iso(NOW - HOUR))
    (period,) = found().budgets[0].periods
    assert period.points == ((NOW - HOUR, 3), (NOW - 60, 4), (NOW, 4))


def test_a_total_has_one_period_with_what_came_before(proxy):
    proxy.calls = [(NOW - DAY, 1)]
    proxy.info.update(spend=9, budget_reset_at=None)
    (period,) = found(sandbox(budget=Budget(10, None))).budgets[0].periods
    assert period.points == ((NOW - 31 * DAY, 8), (NOW - DAY, 9), (NOW, 9))


def test_a_period_that_has_ended_is_not_the_present_one(proxy):
    proxy.calls = [(MIDNIGHT - HOUR, 5)]
    proxy.info.update(spend=5, budget_reset_at=iso(MIDNIGHT))
    (budget,) = found().budgets
    assert (budget.spent, budget.resets, ends(budget)[-2:]) == (0, MIDNIGHT + DAY, [5, 0])


def test_a_flood_of_calls_is_read_in_part_and_still_ends_at_the_spend(proxy):
    proxy.calls, proxy.info["spend"] = [(NOW - 10 * n, 0.001) for n in range(5000)], 5
    (budget,) = found().budgets
    (period,) = budget.periods
    assert (period.points[0], ends(budget)) == ((NOW - 29990, pytest.approx(2)), [5])
    assert len(period.points) < 250
    assert "3,000" in budget.note


def test_copies_share_one_budget_and_prometheus_needs_no_records(proxy):
    proxy.info["spend"] = 3
    copies = (Copy("alpha-1", "alpha"), Copy("alpha-2", "alpha"))
    result = found(sandbox(copies=2), sandbox("plain", models=()), copies=copies, with_history=False)
    assert [(each.sandbox, each.spent) for each in result.budgets] == [("alpha", 3)]
    assert (proxy.asked, result.proxy_answers, result.problems) == ([("alpha", "/key/info")], True, [])


def test_a_proxy_that_is_down_is_asked_once_and_no_spend_is_made_up(proxy):
    proxy.is_down = True
    result = found(sandbox(), sandbox("beta"))
    assert [(each.limit, each.spent) for each in result.budgets] == [(5, None)] * 2
    assert (result.proxy_answers, len(result.problems), len(proxy.asked)) == (False, 1, 1)


def test_a_refused_or_stopped_key_spoils_no_other(proxy):
    proxy.refused = ["alpha"]
    result = found(sandbox(), sandbox("parked", state="stopped"), sandbox("beta"))
    assert [each.spent for each in result.budgets] == [None, None, 0]
    assert [problem.partition(":")[0] for problem in result.problems] == ["alpha"]


def test_without_the_records_the_spend_is_still_known(proxy):
    proxy.refused, proxy.info["spend"] = ["/spend/logs/v2"], 2
    (budget,) = found().budgets
    assert (budget.spent, budget.periods) == (2, ())
    assert "HTTP 401" in budget.note
