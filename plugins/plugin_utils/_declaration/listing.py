"""The names of a host's sandboxes, before any play has run."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from ...module_utils._model import values
from ...module_utils._model.read_settings import sandbox_name
from ...module_utils._model.sandbox import STATES
from . import expansion
from .host import declared_entries
from .variables import Variables


def present_names(raw: Mapping[str, Any], template: Callable[[Any], Any]) -> tuple[list[str], list[str]]:
    """The names, and the problems with them. The other fields are for validate.yml to check."""
    typed = {name: raw[name] for name in ("sandboxes", "sandbox_defaults") if name in raw}
    for problem in filter(None, (expansion.problem(name, value, raw) for name, value in typed.items())):
        return [], [problem]
    variables = Variables({name: _names_and_states(value) for name, value in typed.items()}, template)
    problems: list[str] = []
    names = []
    for field in declared_entries(variables, problems):
        name = field["name"].require(sandbox_name, "name: alpha")
        if field["state"].read(values.one_of(STATES), "present") == "present" and name:
            names.append(name)
    return list(dict.fromkeys(names)), variables.problems or problems


def _names_and_states(value: Any) -> Any:
    """So that a secret, or a fact that is not gathered yet, is never evaluated."""
    if isinstance(value, list):
        return [_names_and_states(item) for item in value]
    if isinstance(value, Mapping):
        return {key: item if key in ("name", "state") else None for key, item in value.items()}
    return value
