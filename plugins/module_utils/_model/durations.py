"""Lengths of time: those that `keyless` reads itself, and those that it hands to LiteLLM."""

from __future__ import annotations

import re

from .._base.errors import KeylessError

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = r"([0-9]{1,9})\s*([wdhms])\s*"
WORDS = {"hourly": "1h", "hour": "1h", "daily": "1d", "day": "1d", "weekly": "1w", "week": "1w"}
WORDS.update({"monthly": "1mo", "month": "1mo"})


def _total(text: str) -> int | None:
    # A capital M may mean months.
    if "M" in text or not re.fullmatch(f"({_PART})+", text.lower()):
        return None
    return sum(int(count) * _SECONDS[unit] for count, unit in re.findall(_PART, text.lower()))


def seconds(text: str) -> int:
    """`90s`, `30m`, `2h`, `1d`, or a sum such as `1h30m`. It is above zero."""
    if total := _total(text.strip()):
        return total
    raise KeylessError(f"{text!r} is not a length of time above zero, such as 90s, 30m, 2h or 1d.")


def _respelt(text: str) -> str | None:
    """The same length of time in a form that LiteLLM reads, if the text is plain enough to tell."""
    if text.lower() in WORDS:
        return WORDS[text.lower()]
    total = _total(text)
    return next((f"{total // size}{unit}" for unit, size in _SECONDS.items() if total and total % size == 0), None)


def check_duration(text: str) -> str:
    """Return `text` if it is a key's lifetime. LiteLLM parses only the start, so `1h30m` would be one hour."""
    if re.fullmatch(r"[1-9][0-9]{0,8}(s|m|h|d|w|mo)", str(text)):
        return text
    respelt = _respelt(str(text).strip())
    raise KeylessError(
        f"{text!r} is not a duration that LiteLLM is sure to read as written. "
        + (f"Write {respelt}: " if respelt else "Write ")
        + "one whole number above zero and one unit of s, m (minutes), h, d, w or mo"
        + ("." if respelt else ", such as 90m or 1d.")
    )


def check_budget_duration(text: str) -> str:
    """Return `text` if it is a budget's period; else raise KeylessError."""
    if check_duration(text).endswith("mo") and text != "1mo":
        raise KeylessError(
            f"LiteLLM has no budget period of several months, such as {text!r}. Write 1mo, or {int(text[:-2]) * 30}d."
        )
    return text
