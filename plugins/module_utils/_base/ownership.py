"""The label that says who manages a jail or an anchor."""

from __future__ import annotations

import re

from .errors import KeylessError


def parse_owner(owner: str | None) -> str | None:
    if owner is not None and not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}", owner):
        raise KeylessError(f"owner {owner!r} must be at most 63 letters, digits, dots, hyphens and underscores.")
    return owner


def require_owner(thing: str, found: str | None, wanted: str | None) -> None:
    """A caller that names an owner may touch only what carries that label."""
    if wanted is not None and found != wanted:
        holder = f"belongs to {found!r}" if found else "has no owner"
        raise KeylessError(
            f"{thing} exists and {holder}, so {wanted!r} leaves it alone. Use another name, or remove it."
        )
