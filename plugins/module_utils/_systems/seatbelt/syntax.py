"""SBPL text. A profile is a Scheme program, so every value goes through `string`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..._base.errors import KeylessError

LONGEST_STRING = 1023
_UNWRITABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")


def string(text: str) -> str:
    if _UNWRITABLE.search(text):
        raise KeylessError(f"{text!r} has a control character or is not UTF-8, so a profile cannot name it.")
    if len(text.encode()) > LONGEST_STRING:
        raise KeylessError(f"{text[:60]!r}... is longer than the {LONGEST_STRING} bytes that Seatbelt takes.")
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def filters(kind: str, values: Iterable[str]) -> list[str]:
    return [f"({kind} {string(value)})" for value in sorted(set(values))]


def any_case(name: str) -> str:
    """A regex for one of our own ASCII names. Seatbelt's regexes heed case, and APFS does not."""
    return "".join(f"[{c.upper()}{c.lower()}]" if c.isalpha() else r"\." if c == "." else c for c in name)


def matching_under(root: str, regexes: Iterable[str]) -> list[str]:
    """One filter for the paths under `root` that match a regex; none if there is no regex."""
    alternatives = "".join(f"\n    {item}" for item in filters("regex", regexes))
    return [f"(require-all (subpath {string(root)}) (require-any{alternatives}))"] if alternatives else []


def rule(head: str, conditions: Iterable[str], tag: str | None = None) -> list[str]:
    """One rule; none if there is no condition, because a rule without one applies to everything."""
    lines = list(dict.fromkeys(conditions))
    if not lines:
        return []
    if tag is not None:
        lines.append(f"(with message {string(tag)})")
    return [f"({head}" + "".join(f"\n  {line}" for line in lines) + ")"]
