"""Stored state. Each file says which format it has, and an older one is migrated as it is read."""

from __future__ import annotations

import json
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

from . import files
from .errors import KeylessError
from .records import Json

T = TypeVar("T")


class Format(Generic[T]):
    """How one kind of record is stored.

    To change that, add a migration. The first takes what format 1 holds and gives what format 2 holds, and so on.
    """

    def __init__(
        self,
        encode: Callable[[T], Json],
        decode: Callable[[Json], T],
        *migrations: Callable[[Json], Json],
        keeps_order: bool = False,
    ) -> None:
        self._sorts = not keeps_order
        self._encode, self._decode, self._migrations = encode, decode, migrations
        self.version = 1 + len(migrations)

    def text(self, record: T, indent: int | None = 2) -> str:
        return json.dumps({"format": self.version, **self._encode(record)}, indent=indent, sort_keys=self._sorts) + "\n"

    def entry(self, path: Path, record: T) -> files.Entry:
        return files.Entry(path, self.text(record), 0o600, secret=True)

    def parse(self, text: str | bytes, where: object) -> T:
        try:
            stored = json.loads(text)
            found = stored.pop("format")
            if found > self.version:
                raise KeylessError(
                    f"{where} has format {found}, and this release reads {self.version}. Upgrade the collection."
                )
            for migrate in self._migrations[range(1, self.version + 1).index(found) :]:
                stored = migrate(stored)
            return self._decode(stored)
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            raise KeylessError(f"{where} is damaged ({error}). Restore it from a backup, or move it away.") from error

    def load(self, path: Path) -> T | None:
        text = files.read_text(path)
        return None if text is None else self.parse(text, path)


def of_keys(*names: str) -> Format[Json]:
    """For a mapping with exactly these keys."""

    def exactly(values: Json) -> Json:
        return {name: values[name] for name in names}

    return Format(exactly, exactly)
