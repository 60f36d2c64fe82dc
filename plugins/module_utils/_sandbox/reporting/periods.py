"""A budget's periods, as LiteLLM counts them, and the course of the spend in each."""

from __future__ import annotations

import calendar
import time
from collections.abc import Sequence
from typing import NamedTuple

from ..._model import durations
from .figures import Period, Point

_MOST_PERIODS = 7
_FURTHEST_BACK = 31 * 86400
_POINTS_IN_A_PERIOD = 200
# LiteLLM ends both on the first of a month.
_MONTHLY = ("1mo", "30d")

Span = tuple[float, float]


class Call(NamedTuple):
    time: float
    cost: float


def shifted(boundary: float, per: str, periods: int) -> float:
    if per not in _MONTHLY:
        return boundary + periods * durations.seconds(per)
    year, month, *rest = time.gmtime(boundary)[:6]
    year, month = divmod(year * 12 + month - 1 + periods, 12)
    return calendar.timegm((year, month + 1, *rest))


def spans(per: str | None, resets: float | None, since: float, now: float) -> list[Span]:
    """The present period and those just before it that ended after `since`, oldest first. A total has one."""
    since = max(since, now - _FURTHEST_BACK)
    if per is None or resets is None:
        return [(min(since, now - 60), now)]
    found = [(min(shifted(resets, per, -1), now), resets)]
    while len(found) < _MOST_PERIODS and (end := found[0][0]) > since:
        found.insert(0, (shifted(end, per, -1), end))
    return found


def courses(some: Sequence[Span], calls: Sequence[Call], known_from: float, spent: float, now: float) -> list[Period]:
    """`calls` are all since `known_from`. The present period ends at `spent`, which may hold calls from before that."""
    periods = []
    for start, end in some:
        is_present = (start, end) == some[-1]
        own = sorted(call for call in calls if start <= call.time and (is_present or call.time < end))
        total = max(0.0, spent - sum(call.cost for call in own)) if is_present else 0.0
        last = now if is_present else end
        first = Point(min(max(start, known_from), last), total)
        by_step = {}
        for call in own:
            total += call.cost
            # The proxy's clock may be another host's.
            moment = min(max(call.time, first.time), last)
            by_step[int((moment - start) / (end - start) * _POINTS_IN_A_PERIOD)] = Point(moment, total)
        periods.append(Period(start, end, (first, *by_step.values(), Point(last, total))))
    return periods
