"""A task's work on its way from the host to a repository: one line of JSON, and then each stored part."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import IO, Optional

from .._base import records, state
from .._base.errors import KeylessError
from .._sandbox.review.git_state import OBJECT_NAME
from .._sandbox.tasks.harvest_store import Saved

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Label:
    task: str
    agent: str
    prompt: str
    outcome: str
    check: Optional[str]
    saved: Saved
    #: Of each part, in the order in which they follow.
    sizes: Mapping[str, int]


FORMAT = state.Format(records.to_json, lambda stored: records.from_json(Label, stored), keeps_order=True)


class Parcel:
    def __init__(self, file: IO[bytes], sender: str) -> None:
        file.seek(0)
        self._file = file
        line = file.readline()
        if not line.startswith(b"{"):
            raise KeylessError(f"{sender} answered with {line[:60]!a}. A login script there must print nothing.")
        self.label = FORMAT.parse(line, f"The answer of {sender}")
        self._starts, position, saved = {}, len(line), self.label.saved
        for part, size in self.label.sizes.items():
            self._starts[part], position = position, position + size
        commits = filter(None, (saved.result.base, saved.result.head, saved.start, *saved.others.values()))
        if position != file.seek(0, 2) or not all(re.fullmatch(OBJECT_NAME, commit) for commit in commits):
            raise KeylessError(f"The answer of {sender} is cut short or damaged. Try again.")

    def read(self, part: str) -> Iterator[bytes]:
        left = self.label.sizes[part]
        self._file.seek(self._starts[part])
        while left and (chunk := self._file.read(min(left, _CHUNK))):
            left -= len(chunk)
            yield chunk
