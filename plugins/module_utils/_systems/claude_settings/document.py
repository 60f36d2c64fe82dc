"""A settings file as people save it, written back in the same style."""

from __future__ import annotations

import json
import math
import re
from dataclasses import dataclass
from typing import Any

from ..._base.errors import KeylessError

_BOM = "\ufeff"


@dataclass(frozen=True)
class Style:
    bom: str = ""
    indent: str = "  "
    newline: str = "\n"
    ending: str = "\n"


def parse(text: str) -> tuple[dict[str, Any], Style]:
    """Errors give a position and never the text, which can hold a key."""
    if re.search("[\x00\udc80-\udcff]", text):
        raise KeylessError("it is not UTF-8")
    body = text.removeprefix(_BOM)
    bom, newline = _BOM if body != text else "", "\r\n" if "\r\n" in body else "\n"
    if not body.strip():
        return {}, Style(bom, newline=newline)
    try:
        settings = json.loads(body, object_pairs_hook=_object, parse_float=_number, parse_constant=_number)
    except json.JSONDecodeError as error:
        raise KeylessError(
            f"it is not JSON at line {error.lineno}, column {error.colno} ({error.msg}); "
            "comments and trailing commas are not allowed"
        ) from None
    if not isinstance(settings, dict):
        raise KeylessError("it does not hold a JSON object")
    indent = re.search(r'^[ \t]+(?=")', body, re.MULTILINE)
    return settings, Style(bom, indent[0] if indent else "  ", newline, "\n" if body.endswith("\n") else "")


def dump(settings: dict[str, Any], style: Style) -> str:
    text = json.dumps(settings, indent=style.indent, ensure_ascii=False) + style.ending
    # Half a surrogate pair can be written only as the escape that it came from.
    return style.bom + text.encode("utf-8", "backslashreplace").decode().replace("\n", style.newline)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        # As JSON, since to Python true is 1.
        if key in result and json.dumps(result[key], sort_keys=True) != json.dumps(value, sort_keys=True):
            raise KeylessError(f"the key {key!r} appears twice with different values, and rewriting would lose one")
        result[key] = value
    return result


def _number(text: str) -> float:
    if not math.isfinite(float(text)):
        raise KeylessError(f"{text} is not a number that JSON can hold")
    return float(text)
