"""A few lines of YAML aliases can stand for millions of entries, and Ansible would template each one."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

MAX_VALUES = 100_000
_CHARACTERS_IN_A_VALUE = 1000
_EXPRESSION = re.compile(r"{{([^{}]*)}}")
_PATH = re.compile(r"""(?<![\w.'"])[A-Za-z_]\w*(?:\.\w+|\[[^][]*])*""")
_STEP = re.compile(r"[\w-]+")


def _named_by(path: str, variables: Mapping[str, Any]) -> Any:
    """None if only templating can tell."""
    first, *steps = _STEP.findall(path)
    found = variables.get(first)
    for step in steps:
        found = found.get(step) if isinstance(found, dict) else None
    return found


def problem(name: str, value: Any, others: Mapping[str, Any]) -> str | None:
    """`others` are the variables, not yet templated, that `value` may name. The count ends at the limit."""
    left, pending, followed = MAX_VALUES, [value], {name}
    while pending and left >= 0:
        item = pending.pop()
        # Not any Mapping: `hostvars` would template all that it is asked for.
        if isinstance(item, (dict, list, tuple)):
            left -= len(item)
            pending += item.values() if isinstance(item, dict) else item
        elif isinstance(item, str):
            left -= len(item) // _CHARACTERS_IN_A_VALUE
            named = {word for each in _EXPRESSION.findall(item) for word in _PATH.findall(each)} - followed
            pending += [_named_by(path, others) for path in named]
            followed |= named
    if left >= 0:
        return None
    return (
        f"{name}: with its YAML aliases written out, it has more than {MAX_VALUES:,} values. "
        "Look for aliases of aliases, and put what sandboxes share in sandbox_defaults or sandbox_presets."
    )
