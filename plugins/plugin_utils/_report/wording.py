"""Figures in words. Every time is in UTC, as budgets' periods and the logs are."""

from __future__ import annotations

import time


def moment(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(seconds))


def length(seconds: float) -> str:
    for size, unit, least in ((86400, "days", 2), (3600, "h", 2), (60, "min", 1)):
        if seconds >= least * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"


def dollars(amount: float) -> str:
    return f"${amount:.4f}" if 0.00005 <= amount < 0.01 else f"${amount:,.2f}"


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"
