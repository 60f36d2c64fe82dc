"""Frozen, typed records as JSON, and back.

The types are read when the program runs. So a record's file has no `from __future__ import annotations`, and writes
`Optional[X]`, which Python 3.9 can evaluate.
"""

import collections.abc
import dataclasses
import typing
from typing import Any, TypeVar, Union

T = TypeVar("T")
Json = dict[str, Any]


def to_json(value: object) -> Any:
    if dataclasses.is_dataclass(value):
        return {each.name: to_json(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if isinstance(value, collections.abc.Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, (list, tuple)) else value


def pick(record: object, *names: str) -> Json:
    """These attributes and no others, so that a new one does not change a stored format unseen."""
    return {name: to_json(getattr(record, name)) for name in names}


def from_json(kind: type[T], data: object) -> T:
    """A missing key takes the record's default."""
    record: T = _build(kind, data)
    return record


def _build(kind: Any, data: Any) -> Any:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin is Union:
        return None if data is None else _build(arguments[0], data)
    if origin in (tuple, list):
        return origin(_build(arguments[0], item) for item in data)
    if origin is collections.abc.Mapping:
        return {key: _build(arguments[1], item) for key, item in data.items()}
    if kind in (Any, str, int, float, bool) or origin is typing.Literal:
        return data
    if hasattr(kind, "_fields"):
        return kind(*(tuple(item) if isinstance(item, list) else item for item in data))
    given = (each for each in dataclasses.fields(kind) if each.name in data)
    return kind(**{each.name: _build(each.type, data[each.name]) for each in given})
