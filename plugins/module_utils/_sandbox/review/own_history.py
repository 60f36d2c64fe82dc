"""The operator's own commits, read from a sandbox's objects.

Only their hashes are known to be true. So each object is taken into a second repository, which names it by its content.
"""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._base.errors import KeylessError
from . import object_copy, scratch_git
from .git_state import OBJECT_NAME, GitDirectory
from .scratch_git import Repository


class Entry(NamedTuple):
    mode: str
    held: str


Files = dict[str, Entry]


def _lines(names: Iterable[str]) -> list[bytes]:
    return [f"{name}\n".encode() for name in names]


class History:
    def __init__(self, copy: Repository, checked: Repository, starts: Iterable[str]) -> None:
        self._copy, self.checked = copy, checked
        self._taken: set[str] = set()
        asked = _lines(commit for commit in starts if re.fullmatch(OBJECT_NAME, commit))
        kinds = copy.run(["cat-file", "--batch-check=%(objectname) %(objecttype)"], asked).decode()
        present = _lines(re.findall(r"(?m)^(\w+) commit$", kinds))
        self.take(copy.run(["rev-list", "--stdin"], present).decode().split())
        listed = checked.run(["rev-list", "--parents", "--date-order", "--stdin"], present).decode()
        #: The newest first.
        self._parents = {commit: parents for commit, *parents in map(str.split, listed.splitlines())}

    def take(self, objects: Collection[str]) -> None:
        objects = set(objects) - self._taken
        self._taken |= objects
        if objects:
            with tempfile.TemporaryFile() as pack:
                self._copy.run(["pack-objects", "--quiet", "--stdout", "--window=0"], _lines(objects), pack)
                pack.seek(0)
                self.checked.run(["index-pack", "--stdin"], pack.fileno())

    def up_to(self, commits: Iterable[str]) -> set[str]:
        found, pending = set(), [commit for commit in commits if commit in self._parents]
        while pending:
            if (commit := pending.pop()) not in found:
                found.add(commit)
                pending += self._parents[commit]
        return found

    def tips(self, commits: set[str]) -> list[str]:
        """Those that no other of them leads to, the oldest first."""
        earlier = {parent for commit in commits for parent in self._parents[commit]}
        return [commit for commit in reversed(self._parents) if commit in commits and commit not in earlier]

    def files(self, commits: set[str]) -> Files:
        """As they are with all of these merged. In a conflict, the newer commit wins."""
        merged: Files = {}
        seen: set[str] = set()
        for tip in self.tips(commits):
            own = self.up_to([tip])
            forks = self.tips(own & seen)
            base, theirs = self._files_of(forks[-1]) if forks else {}, self._files_of(tip)
            for path in differing(base, theirs):
                if path in theirs:
                    merged[path] = self._merge(merged.get(path), base.get(path), theirs[path])
                else:
                    merged.pop(path, None)
            seen |= own
        return merged

    def _files_of(self, commit: str) -> Files:
        trees = self._copy.run(["rev-list", "--objects", "--no-object-names", "--filter=blob:none", "-1", commit])
        self.take(trees.decode().split())
        listed = os.fsdecode(self.checked.run(["ls-tree", "-r", "-z", commit]))
        return {path: Entry(mode, held) for mode, held, path in re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", listed)}

    def _merge(self, ours: Entry | None, base: Entry | None, theirs: Entry) -> Entry:
        sides = {name: each for name, each in (("ours", ours), ("base", base), ("theirs", theirs)) if each}
        if len(set(sides.values())) == 3 and all(each.mode.startswith("100") for each in sides.values()):
            # It refuses a binary file.
            with contextlib.suppress(KeylessError):
                self.take({each.held for each in sides.values()})
                for name, each in sides.items():
                    self.checked.put(name, [self.checked.run(["cat-file", "blob", each.held])])
                text = self.checked.run(["merge-file", "--stdout", "--theirs", *sides])
                self._taken.add(held := self.checked.run(["hash-object", "-w", "--stdin"], [text]).decode().strip())
                return Entry(theirs.mode, held)
        return theirs


def differing(one: Mapping[str, Entry], other: Mapping[str, Entry]) -> set[str]:
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


@contextlib.contextmanager
def read(directories: Sequence[GitDirectory], starts: Iterable[str]) -> Iterator[History]:
    """Of the commits that lead to `starts`. Only the first directory is believed about where history is cut off."""
    with object_copy.of(directories) as copy, scratch_git.repository(directories[0].is_sha256) as checked:
        if ends := _lines(re.findall(OBJECT_NAME, directories[0].text("shallow"))):
            checked.put(".git/shallow", ends)
        yield History(copy, checked, starts)
