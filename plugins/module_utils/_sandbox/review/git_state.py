"""What a repository's own data says. Its files are read or copied, and git never runs in it."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from ..._base import trees
from ..._base.errors import KeylessError
from ..._base.readers import ROOT, Reader
from . import scratch_git

_LARGEST = 256 << 20
SUBMODULE = "160000"
OBJECT_NAME = r"[0-9a-f]{64}|[0-9a-f]{40}"
OBJECT_FILE = re.compile(r"objects/([0-9a-f]{2}/[0-9a-f]+|pack/[\w-]+\.(pack|idx))")


def read(top: Path, path: str, reader: Reader = ROOT) -> bytes:
    """Empty, unless it is a plain file."""
    with contextlib.suppress(KeylessError, OSError), reader.unless_refused(f"{top}/{path}"):
        return trees.read_file(top, path, _LARGEST) or b""
    return b""


@dataclass(frozen=True)
class GitDirectory:
    """`path` lies below `top`, and no link on the way is followed."""

    top: Path
    path: str
    reader: Reader = ROOT

    def read(self, name: str) -> bytes:
        return read(self.top, f"{self.path}/{name}", self.reader)

    def text(self, name: str) -> str:
        return os.fsdecode(self.read(name)).strip()

    def listing(self, below: str = ".", deepest: int = 0) -> list[str]:
        path = f"{self.path}/{below}"
        with (
            contextlib.suppress(OSError),
            self.reader.unless_refused(f"{self.top}/{path}"),
            trees.opened(self.top, path.split("/")) as directory,
        ):
            return [node.path for node in trees.walk(directory, deepest=deepest)]
        return []

    @cached_property
    def is_sha256(self) -> bool:
        return bool(re.search(r"(?im)^\s*objectformat\s*=\s*sha256", self.text("config")))

    @cached_property
    def has_met_lfs(self) -> bool:
        return "lfs" in self.listing() or bool(re.search(r'(?im)^\s*\[(lfs|filter "lfs")', self.text("config")))

    @property
    def autocrlf(self) -> str:
        found = re.search(r"(?im)^\s*autocrlf\s*=\s*(true|input)", self.text("config"))
        return found[1] if found else "false"

    @property
    def trusts_modes(self) -> bool:
        """git turns that off by itself where every file looks executable, as on a drive of Windows."""
        return not re.search(r"(?im)^\s*filemode\s*=\s*false", self.text("config"))

    @cached_property
    def index(self) -> dict[str, tuple[str, str]] | None:
        """The mode and object of each tracked path. None if git cannot read it."""
        if not (content := self.read("index")):
            return {}
        with scratch_git.repository(self.is_sha256) as scratch:
            scratch.put(".git/index", [content])
            for name in (name for name in self.listing() if name.startswith("sharedindex.")):
                scratch.put(f".git/{name}", [self.read(name)])
            try:
                listed = os.fsdecode(scratch.run(["ls-files", "--stage", "-z"]))
            except KeylessError:
                return None
        return {path: (mode, held) for mode, held, path in re.findall(r"(\d+) (\w+) \d\t([^\0]+)", listed)}

    @property
    def submodules(self) -> dict[str, str]:
        return {path: commit for path, (mode, commit) in (self.index or {}).items() if mode == SUBMODULE}

    @cached_property
    def refs(self) -> dict[str, str]:
        packed = {ref: commit for commit, ref in re.findall(r"(?m)^([0-9a-f]+) (refs/\S+)$", self.text("packed-refs"))}
        loose = {f"refs/{name}": self.text(f"refs/{name}") for name in self.listing("refs", trees.DEEPEST)}
        return {**packed, **{ref: commit for ref, commit in loose.items() if commit}}

    @property
    def detached_worktrees(self) -> dict[str, str]:
        heads = {name: self.text(name) for name in (f"worktrees/{one}/HEAD" for one in self.listing("worktrees"))}
        return {name: commit for name, commit in heads.items() if commit and not commit.startswith("ref: ")}

    @property
    def head(self) -> str:
        """The commit that is checked out, if there is one."""
        named = self.text("HEAD")
        return self.refs.get(named.removeprefix("ref: "), "") if named.startswith("ref: ") else named

    @property
    def base(self) -> str:
        """In a baseline: the commit at which the clone began. A clone of the first release has no ref for that."""
        commit = self.refs.get("refs/keyless/base") or self.head
        return commit if re.fullmatch(OBJECT_NAME, commit) else ""

    def history(self, files: Iterable[str]) -> set[str]:
        """The commit that is checked out, and those before it, as far as these of its files tell."""
        with scratch_git.repository(self.is_sha256) as scratch:
            for name in filter(OBJECT_FILE.fullmatch, files):
                if content := self.read(name):
                    scratch.put(f".git/{name}", [content])
            try:
                kinds = scratch.run(["cat-file", "--batch-all-objects", "--batch-check=%(objectname) %(objecttype)"])
                commits = re.findall(rb"(?m)^(\w+) commit$", kinds)
                texts = scratch.run(["cat-file", "--batch=%(objectname)"], (commit + b"\n" for commit in commits))
            except KeylessError:
                texts = b""
        headers = re.findall(r"(?m)^(\w+)\ntree \w+\n((?:parent \w+\n)*)", texts.decode("ascii", "replace"))
        parents = {commit: lines.split()[1::2] for commit, lines in headers}
        found, pending = set(), [self.head]
        while pending:
            found.add(commit := pending.pop())
            pending += parents.pop(commit, [])
        return found


class Repositories:
    """Those of one tree."""

    def __init__(self, top: Path, reader: Reader = ROOT) -> None:
        self.top, self._reader = top, reader
        self._known: dict[str, GitDirectory | None] = {}

    def at(self, directory: str) -> GitDirectory | None:
        """The one whose top this is. A submodule's .git is a file that names its directory."""
        if directory not in self._known:
            place = posixpath.normpath(posixpath.join(directory, self.link_in(directory) or ".git"))
            found = GitDirectory(self.top, place, self._reader)
            is_inside = not place.startswith("/") and ".." not in place.split("/") and "\0" not in place
            self._known[directory] = found if is_inside and found.read("HEAD") else None
        return self._known[directory]

    def link_in(self, directory: str) -> str:
        text = os.fsdecode(read(self.top, f"{directory}/.git", self._reader)).strip()
        return text.removeprefix("gitdir: ") if text.startswith("gitdir: ") else ""


def directories_above(paths: Iterable[str]) -> set[str]:
    """The top is the empty one."""
    found = {""}
    for path in paths:
        while (path := path.rpartition("/")[0]) not in found:
            found.add(path)
    return found
