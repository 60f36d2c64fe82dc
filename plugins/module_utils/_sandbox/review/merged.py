"""What the operator pushed, and the agent has merged since a snapshot. A patch begins from the snapshot with that.

The agent decides what it merges. But a file drops out of the patch only while it is as the operator's commit has it.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._base import trees
from ..._base.errors import KeylessError
from ..backend import Change
from . import own_history
from .compare import chunks, type_of
from .git_state import SUBMODULE, GitDirectory, Repositories
from .own_history import Files, History

LFS_POINTER = re.compile(rb"version https://git-lfs\.github\.com/spec/v1\noid sha256:([0-9a-f]{64})\nsize ([0-9]+)\n")


@dataclass
class Merged:
    snapshot: Path
    #: The files that the operator changed, each with the top of a tree that has it so, or lacks it.
    tops: dict[str, Path] = field(default_factory=dict)
    #: Where the operator moved submodules. None for one that was removed.
    pointers: dict[str, str | None] = field(default_factory=dict)
    #: All of the operator's, merged or not.
    commits: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)

    def top_for(self, path: str) -> Path:
        """The tree that has this file as the patch finds it."""
        return self.tops.get(path, self.snapshot)

    def rest_of(self, changes: Sequence[Change], now: Path) -> list[Change]:
        """The agent's own, given those since the snapshot."""
        rest = [
            each
            for each in changes
            if each.path not in (self.pointers if each.type.startswith("directory") else self.tops)
        ]
        for path, top in self.tops.items():
            old, new = _status(top, path), _status(now, path)
            was, is_now = (status and type_of(path, status) for status in (old, new))
            if was != is_now:
                sides = (("removed", was), ("added", is_now))
                rest += [Change("workspace", change, str(kind), path) for change, kind in sides if kind]
            elif old and new and not _is_same(path, top, old, now, new):
                rest.append(Change("workspace", "modified", str(was), path))
        return sorted(rest, key=lambda change: change.path)


@contextlib.contextmanager
def since(baseline: Path, before: Path, now: Path, pushed: Sequence[str], *, raw: bool = False) -> Iterator[Merged]:
    """For a `raw` patch, a file of Git LFS has its content, if the sandbox has that."""
    with contextlib.ExitStack() as stack:
        found, began = Merged(before), Repositories(baseline).at("")
        try:
            if pushed:
                _Reader(found, now, raw, stack).repository("", began, began.base if began else "", pushed)
        except KeylessError as error:
            note = f"Your pushed commits cannot be read in the sandbox, so the patch may hold them too: {error}"
            found = Merged(before, notes=[note])
        yield found


class _Reader:
    def __init__(self, found: Merged, now: Path, raw: bool, stack: contextlib.ExitStack) -> None:
        self._found, self._now, self._raw, self._stack = found, now, raw, stack

    def repository(self, directory: str, began: GitDirectory | None, base: str, pushed: Sequence[str]) -> None:
        before, now = (Repositories(top).at(directory) for top in (self._found.snapshot, self._now))
        if now is None:
            return
        # During a merge with conflicts, the files are already ahead of the branch.
        heads, earlier = [now.head, *now.text("MERGE_HEAD").split()], [before.head] if before else []
        directories = list(dict.fromkeys(git for git in (began, before, now) if git))
        history = self._stack.enter_context(own_history.read(directories, [base, *pushed, *heads, *earlier]))
        own = history.up_to([base, *pushed])
        self._found.commits |= own
        merged = own & history.up_to(heads)
        # To go back in the operator's history is the agent's doing.
        if not merged - history.up_to([base, *earlier]):
            return
        old, new = history.files(own & history.up_to(earlier)), history.files(merged)
        changed = own_history.differing(old, new)
        self._check_out(history, directory, changed, old, new, before or now)
        for path in sorted(changed):
            first, last = (side[path].held if _is_submodule(side, path) else None for side in (old, new))
            if first != last:
                whole = posixpath.join(directory, path)
                self._found.pointers[whole] = last
                self.repository(whole, None, first or "", [last] if last else [])
        if not directory:
            names = " and ".join(commit[:12] for commit in history.tips(merged))
            self._found.notes.append(f"The agent has merged what you pushed. The patch applies after {names}.")

    def _check_out(
        self, history: History, directory: str, changed: set[str], old: Files, new: Files, git: GitDirectory
    ) -> None:
        scratch, paths = history.checked, [path for path in changed if path in new and not _is_submodule(new, path)]
        rules = (path for path in new if posixpath.basename(path) == ".gitattributes" and not _is_submodule(new, path))
        entries = {path: new[path] for path in (*paths, *rules)}
        history.take({entry.held for entry in entries.values()})
        lines = (os.fsencode(f"{mode} {held}\t{path}\0") for path, (mode, held) in entries.items())
        scratch.run(["update-index", "-z", "--index-info"], lines)
        scratch.put(".git/info/attributes", [git.read("info/attributes")])
        top = scratch.top / ".git/files"
        words = [
            "-c",
            f"core.autocrlf={git.autocrlf}",
            "checkout-index",
            f"--prefix={top / directory}/",
            "-z",
            "--stdin",
        ]
        scratch.run(words, (os.fsencode(f"{path}\0") for path in paths))
        for path in changed:
            whole = posixpath.join(directory, path)
            written, saved, live = (_status(each, whole) for each in (top, self._found.snapshot, self._now))
            if not written and path in entries:
                raise KeylessError(f"git did not check out {whole[:200]!a}.")
            # What the clone never had, such as an excluded file, the agent has not removed.
            if saved or live or path not in old:
                self._found.tops[whole] = top
            if written and type_of(whole, written) == "file":
                # Where git had no need to write a file anew, it keeps the mode that it had on the operator's side.
                if saved and live and saved.st_mode == live.st_mode and not (live.st_mode ^ written.st_mode) & 0o170100:
                    (top / whole).chmod(live.st_mode & 0o777)
                if self._raw and (pointer := _pointer(top, whole)):
                    self._fill(top, whole, pointer, f"{git.path}/lfs/objects")

    def _fill(self, top: Path, path: str, pointer: tuple[str, int], store: str) -> None:
        digest, size = pointer
        stored = f"{store}/{digest[:2]}/{digest[2:4]}/{digest}"
        # A sandbox that has only the pointer in its place has not changed the file.
        if _pointer(self._now, path) != pointer and (status := _status(self._now, stored)) and status.st_size == size:
            with open(top / path, "wb") as file:
                file.writelines(chunks(self._now, stored, size))
            if _digest(top, path, size) != digest:
                raise KeylessError(f"Git LFS has other content for {path[:200]!a} than you pushed.")


def _is_submodule(files: Files, path: str) -> bool:
    return path in files and files[path].mode == SUBMODULE


def _status(top: Path, path: str) -> os.stat_result | None:
    """None for a directory too, since what is in it has paths of its own."""
    with trees.unless_gone(), trees.parent_of(top, path) as (parent, name):
        status = os.lstat(name, dir_fd=parent)
        return None if type_of(path, status).startswith("directory") else status
    return None


def _digest(top: Path, path: str, size: int) -> str:
    digest = hashlib.sha256()
    for chunk in chunks(top, path, size):
        digest.update(chunk)
    return digest.hexdigest()


def _pointer(top: Path, path: str) -> tuple[str, int] | None:
    found = LFS_POINTER.fullmatch(trees.read_file(top, path, 1024) or b"")
    return (found[1].decode(), int(found[2])) if found else None


def _is_same(path: str, top: Path, old: os.stat_result, now: Path, new: os.stat_result) -> bool:
    if type_of(path, old) == "link":
        return trees.read_link(top, path) == trees.read_link(now, path)
    pointer = _pointer(top, path)
    if (old.st_mode ^ new.st_mode) & 0o777 or new.st_size not in (old.st_size, pointer and pointer[1]):
        return False
    return _digest(now, path, new.st_size) in (_digest(top, path, old.st_size), pointer and pointer[0])
