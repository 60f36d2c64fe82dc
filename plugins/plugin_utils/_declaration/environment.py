"""A system starts no program whose environment and arguments are too large."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ...module_utils._model.reader import Field
from ...module_utils._model.sandbox import SSH_KEY_SECRET, Component, Sandbox

_KIB = 1024
#: Linux's MAX_ARG_STRLEN, for one NAME=value with its NUL.
LONGEST = {"srt": 128 * _KIB}
#: Each system's ARG_MAX, less 128K for the collection's variables and the command's own words.
TOTAL = {"srt": 1920 * _KIB, "jail": 384 * _KIB, "seatbelt": 896 * _KIB}
_POINTER = 8
_REMEDY = "Put the text in a file, and give the sandbox that with `mounts`."


def check(field: Field, sandbox: Sandbox, components: Sequence[Component], backends: Collection[str]) -> None:
    """A sandbox passes if one of `backends` could start it. No message shows a value."""
    total = max(TOTAL[backend] for backend in backends)
    longest = max(LONGEST.get(backend, total) for backend in backends)
    secrets = {name: value for name, value in sandbox.secrets.items() if name != SSH_KEY_SECRET}
    tables = [(Field(None, field.owner, field.problems, f"{one.title}, env"), one.env) for one in components]
    tables += [(field["env"], sandbox.env), (field["secrets"], secrets)]
    variables = {name: (at[name], _size(f"{name}={value}")) for at, table in tables for name, value in table.items()}
    too_long = [(place, size) for place, size in variables.values() if size > longest]
    for place, size in too_long:
        place.complain(f"with its name it has {size:,} bytes, and no program starts with over {longest:,}. {_REMEDY}")
    if not too_long and (used := sum(size + _POINTER for _place, size in variables.values())) > total:
        largest = max(variables, key=lambda name: variables[name][1])
        field["env"].complain(
            f"with `secrets` it has {used:,} bytes, and this system has room for {total:,}. "
            f"The largest is {largest}. {_REMEDY}"
        )
    for component in components:
        for name, words in (*component.commands.items(), *component.checks.items()):
            if sum(map(_size, filter(None, words))) > min(LONGEST.values()):
                field.complain(f"the command {name} of the {component.title} is over 128K. Put its text in `files`.")


def _size(text: str) -> int:
    return len(text.encode()) + 1
