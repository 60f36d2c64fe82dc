"""A tree's files as git would store them. Only git's built-in conversions are run, and never a filter."""

from __future__ import annotations

import hashlib
import os
import posixpath
import re
import stat
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..._base import trees
from ..._base.errors import KeylessError
from ..review import git_state
from ..review.checkout import LONGEST_PATH
from ..review.compare import chunks
from ..review.git_state import GitDirectory
from ..review.merged import LFS_POINTER
from ..review.own_history import Entry, Files
from ..review.scratch_git import Repository
from . import harvest_store

LINK = "120000"
_MOST_FILES = 100_000
_STRICT = ("-c", "core.protectNTFS=true", "-c", "core.protectHFS=true", "-c", "core.ignoreCase=false")
_REFUSED = "git refuses these names"


def files_of(repository: Repository, commit: str) -> Files:
    listed = os.fsdecode(repository.run(["ls-tree", "-r", "-z", commit])) if commit else ""
    return {path: Entry(mode, held) for mode, held, path in re.findall(r"(\d+) \w+ (\w+)\t([^\0]+)", listed)}


def tree_of(repository: Repository, files: Mapping[str, Entry]) -> str:
    _load_index(repository, files)
    return repository.run(["write-tree", "--missing-ok"]).decode().strip()


def _load_index(repository: Repository, files: Mapping[str, Entry]) -> None:
    """Of a file and a directory with one name, the later stays."""
    repository.run(["read-tree", "--empty"])
    lines = (os.fsencode(f"{mode} {held}\t{path}\0") for path, (mode, held) in files.items())
    repository.run([*_STRICT, "update-index", "-z", "--index-info"], lines)


def _index(repository: Repository) -> Files:
    listed = os.fsdecode(repository.run(["ls-files", "--stage", "-z"]))
    return {path: Entry(mode, held) for mode, held, path in re.findall(r"(\d+) (\w+) \d\t([^\0]+)", listed)}


def status_of(top: Path, path: str) -> os.stat_result | None:
    """None for what git cannot hold."""
    with trees.unless_gone(), trees.parent_of(top, path) as (parent, name):
        status = os.lstat(name, dir_fd=parent)
        return status if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode) else None
    return None


def _separated(paths: Iterable[str]) -> list[bytes]:
    return [os.fsencode(path) + b"\0" for path in paths]


class Forms:
    """Of those of `paths` that `top` has. `committed` tells git whose line endings it must leave alone."""

    def __init__(
        self, repository: Repository, top: Path, git: GitDirectory, paths: Iterable[str], committed: Files
    ) -> None:
        self._repository, self._top = repository, top
        self._place = f"side-{os.urandom(4).hex()}"
        self._within = ["-C", self._place, "--git-dir=../.git", "--work-tree=.", *_STRICT]
        self._within += ["-c", f"core.autocrlf={git.autocrlf}", "-c", "core.safecrlf=false"]
        self._within += ["-c", f"core.fileMode={git.trusts_modes}"]
        self.entries: Files = {}
        #: Why each of the others has no entry.
        self.unfit: dict[str, str] = {}
        #: The path of each file that Git LFS would store, by its hash.
        self.large: dict[str, str] = {}
        found = self._within_bounds({path: status for path in paths if (status := status_of(top, path))})
        if found:
            repository.put(".git/info/attributes", [git.read("info/attributes")])
            self._store(found, committed)

    def _within_bounds(self, found: Mapping[str, os.stat_result]) -> dict[str, os.stat_result]:
        kept: dict[str, os.stat_result] = {}
        room = harvest_store.LARGEST
        for path in sorted(found, key=lambda each: (found[each].st_size, each)):
            if len(os.fsencode(path)) > LONGEST_PATH:
                self.unfit[path] = _REFUSED
            elif found[path].st_size > room or len(kept) >= _MOST_FILES:
                self.unfit[path] = "these files are too large or too many"
            else:
                kept[path], room = found[path], room - found[path].st_size
        return kept

    def _store(self, found: Mapping[str, os.stat_result], committed: Files) -> None:
        repository = self._repository
        links = [path for path, status in found.items() if stat.S_ISLNK(status.st_mode)]
        plain = self._put({path: status for path, status in found.items() if stat.S_ISREG(status.st_mode)})
        for number, path in enumerate(links):
            repository.put(f"{self._place}-links/{number}", [os.fsencode(trees.read_link(self._top, path))])
        numbered = (f"{self._place}-links/{number}\n".encode() for number in range(len(links)))
        targets = repository.run(["hash-object", "-w", "--no-filters", "--stdin-paths"], numbered).decode().split()
        # Only plain files, since git would keep the mode of a link or a submodule that had the name.
        earlier = {path: committed[path] for path in plain if path in committed and committed[path].mode[:3] == "100"}
        _load_index(repository, {**earlier, **{path: Entry(LINK, held) for path, held in zip(links, targets)}})
        adding = [*self._within, "update-index", "--add", "--replace", "-z", "--stdin"]
        try:
            repository.run(adding, _separated(plain))
        except KeylessError:
            # One file that is not in its declared encoding stops git. As it is, it is at least not lost.
            repository.put(".git/info/attributes", [b"* -working-tree-encoding\n"])
            repository.run(adding, _separated(plain))
        self.entries = _index(repository)
        self.unfit.update({path: _REFUSED for path in (*plain, *links) if path not in self.entries})

    def _put(self, found: Mapping[str, os.stat_result]) -> list[str]:
        filters, kept = self._filters(found), []
        for path, status in found.items():
            if filters.get(path, "lfs") != "lfs":
                self.unfit[path] = "these files are under a filter of git's, which the host does not run"
                continue
            is_large = path in filters and status.st_size and not self._is_pointer(path)
            content = [self._pointer(path, status.st_size)] if is_large else chunks(self._top, path, status.st_size)
            self._repository.put(f"{self._place}/{path}", content)
            if status.st_mode & 0o100:
                (self._repository.top / self._place / path).chmod(0o755)
            kept.append(path)
        return kept

    def _filters(self, paths: Collection[str]) -> dict[str, str]:
        """It also puts the rules in place."""
        for directory in git_state.directories_above(paths):
            rules = posixpath.join(directory, ".gitattributes")
            if (content := git_state.read(self._top, rules)) or not directory:
                self._repository.put(f"{self._place}/{rules}", [content])
        self._repository.run(["read-tree", "--empty"])
        answer = self._repository.run([*self._within, "check-attr", "--stdin", "-z", "filter"], _separated(paths))
        words = os.fsdecode(answer).split("\0")
        return {
            path: name for path, name in zip(words[::3], words[2::3]) if name not in ("unspecified", "unset", "set")
        }

    def _is_pointer(self, path: str) -> bool:
        return bool(LFS_POINTER.fullmatch(trees.read_file(self._top, path, 1024) or b""))

    def _pointer(self, path: str, size: int) -> bytes:
        digest = hashlib.sha256()
        for chunk in chunks(self._top, path, size):
            digest.update(chunk)
        self.large[digest.hexdigest()] = path
        return f"version https://git-lfs.github.com/spec/v1\noid sha256:{digest.hexdigest()}\nsize {size}\n".encode()
