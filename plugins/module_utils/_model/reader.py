"""Walk nested input and collect every problem, each under the path of its field."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from .._base.errors import KeylessError
from . import values

T = TypeVar("T")


@dataclass(frozen=True)
class Field:
    value: Any
    owner: str
    problems: list[str]
    path: str = ""

    @property
    def is_empty(self) -> bool:
        return values.is_empty(self.value)

    def complain(self, message: str) -> None:
        self.problems.append(f"{', '.join(part for part in (self.owner, self.path) if part)}: {message}")

    def holding(self, value: object) -> Field:
        return Field(value, self.owner, self.problems, self.path)

    def decoded(self) -> Field:
        """INI inventories and `-e name=value` deliver JSON as text."""
        text = self.value.lstrip("\ufeff \t\r\n") if isinstance(self.value, str) else ""
        if not text.startswith(("[", "{")):
            return self
        try:
            return self.holding(json.loads(text))
        except ValueError as error:
            self.complain(f"it is text that is not valid JSON ({error}). Mend it, or declare it in a YAML file.")
            return self.holding(None)

    def __getitem__(self, name: object) -> Field:
        value = self.value.get(name) if isinstance(self.value, Mapping) else None
        return Field(value, self.owner, self.problems, f"{self.path}.{name}".lstrip("."))

    def read(self, convert: Callable[[Any], T], default: Any = None) -> T:
        """The converted value. After a problem, or for an empty value, `default`."""
        if not self.is_empty:
            try:
                return convert(self.value)
            except KeylessError as error:
                self.complain(str(error))
        return default  # type: ignore[no-any-return]

    def require(self, convert: Callable[[Any], T], example: str) -> T:
        if self.is_empty:
            self.complain(f"it is missing. Add it, such as {example}.")
        return self.read(convert)

    def items(self, *, split: bool = False) -> list[Field]:
        return [self.holding(item) for item in values.as_list(self.value, split=split)]

    def each(self, convert: Callable[[Any], T], *, split: bool = True) -> list[T]:
        """The converted items of a list, without repeats."""
        converted = (item.read(convert) for item in self.items(split=split))
        return list(dict.fromkeys(item for item in converted if item is not None))

    def names(self) -> list[Any]:
        """The keys of a mapping."""
        if isinstance(self.value, Mapping):
            return list(self.value)
        if not self.is_empty and self.value != []:
            self.complain(f"expected a mapping, and got {values.kind_of(self.value)}. Write it as name: value.")
        return []

    def mapping(self, known: Iterable[str], shorthand: str | None = None) -> Field:
        """This field, checked for unknown keys. A lone value stands for the key `shorthand`."""
        if shorthand and not self.is_empty and not isinstance(self.value, (Mapping, list)):
            return self.holding({shorthand: self.value})
        for name in self.names():
            if name not in known:
                # YAML reads {usd:2} as one key with no value.
                advice = "Put a space after the colon." if ":" in str(name) else values.suggest(name, known)
                self[name].complain(f"there is no such field. {advice}")
        return self
