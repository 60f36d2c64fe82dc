"""Amounts as people, ZFS and rctl write them."""

from __future__ import annotations

import re

from .errors import KeylessError


def parse_size(value: object, what: str) -> int:
    """`2G`, `1.5 GiB` or a plain number. Every unit is a power of 1024."""
    found = re.fullmatch(r"([0-9]{1,99})(?:\.([0-9]{1,99}))? ?(?:([KMGTP])(?:I?B)?|B)?", str(value).strip().upper())
    if not found:
        raise KeylessError(f"{what}: {value!r} is not an amount such as 100, 512M or 2G.")
    whole, decimals, unit = found.groups("")
    size: int = int(whole + decimals) * 1024 ** " KMGTP".index(unit or " ") // 10 ** len(decimals)
    if size >= 2**63:
        raise KeylessError(f"{what}: {value!r} is too large.")
    return size
