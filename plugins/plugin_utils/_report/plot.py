"""Spend against its budget over time, as SVG."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from ...module_utils._sandbox.reporting.figures import Budget, Period
from . import wording
from .markup import Markup, tag

_WIDTH, _HEIGHT = 380, 216
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 356, 16, 176
_DAY = 86400
_TIME_STEPS = (*(60 * n for n in (1, 2, 5, 15, 30, 60, 120, 180, 360, 720)), *(_DAY * n for n in (1, 2, 7, 14, 28)))
_MOST_TICKS = 5
_A_MONDAY = 4 * _DAY


class Scale(NamedTuple):
    start: float
    end: float
    most: float

    def x(self, moment: float) -> float:
        return round(_LEFT + (moment - self.start) / (self.end - self.start) * (_RIGHT - _LEFT), 1)

    def y(self, amount: float) -> float:
        return round(_BOTTOM - amount / self.most * (_BOTTOM - _TOP), 1)


def plot(budget: Budget) -> Markup:
    """It has at least one period."""
    highest = max(budget.limit or 0, *(point.spent for period in budget.periods for point in period.points))
    scale = Scale(budget.periods[0].start, budget.periods[-1].end, 1.08 * highest or 1)
    now = budget.periods[-1].points[-1]
    return tag(
        "svg",
        [_band(period, scale) for period in budget.periods[::-2] if budget.per],
        list(_dollar_axis(scale)),
        list(_time_axis(scale)),
        [_course(period, scale) for period in budget.periods],
        None if budget.limit is None else _limit(budget.limit, scale),
        tag("circle", tag("title", "Now"), cx=scale.x(now.time), cy=scale.y(now.spent), r=3, class_="now"),
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        role="img",
        aria_label=f"What {budget.sandbox} has spent over time, against its budget",
        class_="plot",
    )


def _band(period: Period, scale: Scale) -> Markup:
    left, right = scale.x(period.start), scale.x(period.end)
    return tag("rect", x=left, y=_TOP, width=round(right - left, 1), height=_BOTTOM - _TOP, class_="period")


def _course(period: Period, scale: Scale) -> Markup:
    first, *later = period.points
    steps = f"M{scale.x(first.time)} {scale.y(first.spent)}"
    steps += "".join(f"H{scale.x(point.time)}V{scale.y(point.spent)}" for point in later)
    return tag(
        "g",
        tag("title", f"{wording.dollars(later[-1].spent)} by {wording.moment(later[-1].time)}"),
        tag("path", d=f"{steps}V{_BOTTOM}H{scale.x(first.time)}Z", class_="area"),
        tag("path", d=steps, class_="spend"),
    )


def _limit(amount: float, scale: Scale) -> list[Markup]:
    y = scale.y(amount)
    return [
        tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, class_="limit"),
        tag("text", f"budget {wording.dollars(amount)}", x=_LEFT + 4, y=round(y - 5, 1), class_="limit"),
    ]


def _dollar_axis(scale: Scale) -> Iterator[Markup]:
    power = 10.0 ** math.floor(math.log10(scale.most / _MOST_TICKS))
    step = min(power * each for each in (1, 2, 5, 10, 20) if scale.most / (power * each) < _MOST_TICKS + 0.5)
    decimals = 0 if step >= 1 else max(2, -math.floor(math.log10(step)))
    for amount in (step * each for each in range(int(scale.most / step) + 1)):
        y = scale.y(amount)
        yield tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, class_="grid" if amount else "axis")
        yield tag("text", f"{amount:,.{decimals}f}", x=_LEFT - 6, y=round(y + 4, 1), text_anchor="end")
    place = f"translate(11 {(_TOP + _BOTTOM) // 2}) rotate(-90)"
    yield tag("text", "Spent (US$)", transform=place, text_anchor="middle")


def _time_axis(scale: Scale) -> Iterator[Markup]:
    length = scale.end - scale.start
    step = next((each for each in _TIME_STEPS if length / each <= _MOST_TICKS), length // _MOST_TICKS)
    for number in range(math.ceil((scale.start - _A_MONDAY) / step), int((scale.end - _A_MONDAY) // step) + 1):
        moment = _A_MONDAY + number * step
        x, parts = scale.x(moment), time.gmtime(moment)
        is_a_date = step >= _DAY or moment % _DAY == 0
        label = f"{parts.tm_mday} {time.strftime('%b', parts)}" if is_a_date else time.strftime("%H:%M", parts)
        yield tag("line", x1=x, x2=x, y1=_BOTTOM, y2=_BOTTOM + 4, class_="axis")
        yield tag("text", label, x=x, y=_BOTTOM + 17, text_anchor="middle")
    yield tag("text", "Time (UTC)", x=(_LEFT + _RIGHT) // 2, y=_HEIGHT - 5, text_anchor="middle")
