"""What there is to say about a task's work. Each remark is a few words, and the names to which they apply."""

from __future__ import annotations

from collections.abc import Iterable

from ..clone_omissions import notes


class Kind:
    def __init__(self) -> None:
        self._sentences: list[str] = []
        self._named: dict[str, set[str]] = {}

    def say(self, sentence: str) -> None:
        self._sentences.append(sentence)

    def name(self, what: str, names: Iterable[str]) -> None:
        self._named.setdefault(what, set()).update(name[:200] for name in names)

    def lines(self) -> tuple[str, ...]:
        return (*self._sentences, *notes(self._named))


class Remarks:
    def __init__(self) -> None:
        self.unsaved, self.notes, self.cautions = Kind(), Kind(), Kind()
