"""Single values as people type them. Each reader returns one canonical form, or raises KeylessError."""

from __future__ import annotations

import difflib
import math
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from .._base.errors import KeylessError
from .._base.sizes import parse_size

T = TypeVar("T")
#: In bytes. Names and paths end up in file systems and argument lists, and these fit on every system.
LONGEST_NAME, LONGEST_PATH = 255, 1023
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def is_empty(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def kind_of(value: object) -> str:
    """What a value is, for messages that must not show it."""
    kinds = ((bool, "true or false"), ((int, float), "a number"), (Mapping, "a mapping"), (list, "a list"))
    return next(
        (name for types, name in kinds if isinstance(value, types)), "text" if isinstance(value, str) else "a date"
    )


def suggest(word: object, known: Iterable[str]) -> str:
    names = sorted(known)
    nearest = difflib.get_close_matches(str(word).lower(), names, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(names) or '(none)'}."


def line(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, (str, int)):
        raise KeylessError(f"expected text, and YAML read {kind_of(value)}. Put the value in quotes.")
    text = str(value).strip()
    if _CONTROL.search(text):
        raise KeylessError("it holds a line break or another control character. Remove that.")
    return text


def matching(pattern: str, what: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        text = line(value)
        if len(text.encode()) > LONGEST_NAME:
            raise KeylessError(f"{text[:40]!r}... is over {LONGEST_NAME} bytes long, too long for {what}.")
        if not re.fullmatch(pattern, text):
            raise KeylessError(f"{text!r} is not {what}.")
        return text

    return read


def one_of(names: Iterable[str]) -> Callable[[object], str]:
    known = {name.lower(): name for name in names}

    def read(value: object) -> str:
        text = line(value)
        if text.lower() not in known:
            raise KeylessError(f"{text!r} is not known. {suggest(text, known.values())}")
        return known[text.lower()]

    return read


def unquoted(convert: Callable[[object], T], message: str) -> Callable[[object], T]:
    """For a value that may be a secret: `message` replaces the reader's own, which would quote it."""

    def read(value: object) -> T:
        try:
            return convert(value)
        except KeylessError:
            raise KeylessError(message) from None

    return read


def boolean(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise KeylessError(f"{value!r} is neither true nor false. Write one of the two.")
    return word in ("true", "yes", "on", "1")


def count(lowest: int = 1, highest: int = 2**31 - 1) -> Callable[[object], int]:
    def read(value: object) -> int:
        digits = re.fullmatch(r"([0-9]{1,18})(\.0)?", str(value).strip())
        if not digits or not lowest <= int(digits[1]) <= highest:
            raise KeylessError(f"{value!r} does not fit. Write a whole number from {lowest} to {highest}.")
        return int(digits[1])

    return read


def size(value: object) -> int:
    """Bytes. G, GB and GiB all mean 2**30, as they do for ZFS, rctl and cgroups."""
    malformed = f"{value!r} is not a size. Write a number and a unit, such as 512M or 2G."
    if not str(value).strip()[-1:].isalpha():
        raise KeylessError(malformed)
    total = unquoted(lambda text: parse_size(text, "size"), malformed)(value)
    if not 2**20 <= total < 2**60:
        raise KeylessError(f"{value!r} is out of range. Write 1M or more, such as 2G.")
    return total


def dollars(value: object) -> float:
    digits = re.fullmatch(r"\$? ?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?: ?usd)?", str(value).strip(), re.IGNORECASE)
    amount = value if isinstance(value, float) else float(digits[1]) if digits else -1.0
    if amount < 0 or not math.isfinite(amount):
        raise KeylessError(f"{value!r} is not an amount of dollars. Write a number, such as 10 or 2.50.")
    return amount


def location(value: object) -> str:
    """A path or a URL."""
    text = line(value)
    if len(text.encode()) > LONGEST_PATH or any(len(name.encode()) > LONGEST_NAME for name in text.split("/")):
        raise KeylessError(f"it is too long. A path can have {LONGEST_PATH:,} bytes, and a name in it {LONGEST_NAME}.")
    return text


def absolute_path(value: object) -> str:
    text = location(value)
    if text.startswith("~"):
        raise KeylessError(f"{text!r} does not say whose home it means. Write the whole path.")
    if not text.startswith("/") or ".." in text.split("/"):
        raise KeylessError(f"{text!r} is not a whole path. Begin it with / and leave out '..'.")
    return posixpath.normpath("/" + text.lstrip("/"))


def as_list(value: object, *, split: bool = False) -> list[Any]:
    """A list without empty items. With `split`, "a, b" is two items; a nested list is flattened."""
    if isinstance(value, (list, tuple)):
        return [part for item in value for part in as_list(item, split=split)]
    if is_empty(value):
        return []
    if not split or not isinstance(value, str):
        return [value]
    # Such text is often a whole file, from a lookup.
    return re.findall(r"[^\s,]+", re.sub(r"\A\ufeff(#[^\r\n]*)?|(?<!\S)#[^\r\n]*", "", value))
