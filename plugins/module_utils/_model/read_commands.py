"""The fields that hold commands for a shell: `setup`, `services` and `notify`."""

from __future__ import annotations

import re
import shlex

from .._base.errors import KeylessError
from . import values
from .reader import Field

# It names a file.
service_name = values.matching(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}", "a name of up to 40 letters, digits, - and _")


def read_setup(field: Field) -> tuple[str, ...]:
    """The same command may come twice."""
    return tuple(filter(None, (item.read(command) for item in field.items())))


def read_services(field: Field) -> dict[str, str]:
    """An empty command takes away a service of sandbox_defaults."""
    services = {field.holding(key).require(service_name, "web"): field[key].read(command) for key in field.names()}
    return {name: text for name, text in services.items() if name and text}


def command(value: object) -> str:
    if isinstance(value, list) and all(type(word) in (str, int) for word in value):
        value = shlex.join(map(str, value))
    if not isinstance(value, str):
        raise KeylessError(f"expected a command, and got {values.kind_of(value)}. Put the command in quotes.")
    if re.search(r"[\0\ud800-\udfff]", value):
        raise KeylessError("a command must be UTF-8 text without NUL.")
    return value.replace("\r\n", "\n").strip()
