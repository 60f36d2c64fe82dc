"""Expand a module's `aggregate` option into one complete set of options per item."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .errors import KeylessError


def expand(params: Mapping[str, Any], item_spec: Mapping[str, Any]) -> list[dict[str, Any]]:
    """The items, each with the module's top-level options as its defaults."""
    shared = {name: params[name] for name in item_spec}
    if params["aggregate"] is None:
        return [shared]
    validator = ArgumentSpecValidator(dict(item_spec))
    items = []
    for index, entry in enumerate(params["aggregate"]):
        result = validator.validate({**_given(shared), **_given(entry)})
        if result.error_messages:
            raise KeylessError(f"aggregate[{index}]: {'; '.join(result.error_messages)}")
        items.append(dict(result.validated_parameters))
    return items


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
