"""Text for people. What a sandbox wrote must not steer the terminal that shows it."""

from __future__ import annotations

import re
from collections.abc import Sequence


def printable(text: str, keep: str = "") -> str:
    """Each byte of an unprintable character, and each backslash, becomes \\xNN, unless it is in `keep`."""
    return "".join(
        character
        if character in keep or (character.isprintable() and character != "\\")
        else "".join(f"\\x{byte:02x}" for byte in character.encode("utf-8", "surrogateescape"))
        for character in text
    )


def as_plain_text(output: bytes | bytearray) -> str:
    """A program's output without its colours. It still needs `printable`."""
    return re.sub(r"\x1b\[[0-9;]*[mKG]|\r(?=\n)", "", output.decode("utf-8", "replace"))


def size(amount: float) -> str:
    for unit in "BKMG":
        if amount < 1024:
            return f"{amount:.{1 if amount < 10 else 0}f}".removesuffix(".0") + unit
        amount /= 1024
    return f"{amount:.1f}T"


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows)]
    return "\n".join("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip() for row in rows)
