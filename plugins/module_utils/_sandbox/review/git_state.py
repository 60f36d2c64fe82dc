"""What a workspace's own git data says. Its files are read or copied, and git never runs in it."""

from __future__ import annotations

import contextlib
import os
import posixpath
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..._base import trees
from ..._base.errors import KeylessError
from . import scratch_git

_LARGEST = 256 << 20
_REFS = re.compile(r"((?:.*/)?\.git(?:/modules/.+?)?)/(refs/heads/.+|refs/stash|packed-refs)")


def _read(top: Path, path: str) -> bytes | None:
    with contextlib.suppress(KeylessError, OSError):
        return trees.read_file(top, path, _LARGEST)
    return None


def _text(top: Path, path: str) -> str:
    return os.fsdecode(_read(top, path) or b"").strip()


def ignored(top: Path, paths: Sequence[str]) -> set[str]:
    """Those that a .gitignore covers and no repository tracks."""
    if not paths:
        return set()
    directories = {str(parent) for path in paths for parent in Path(path).parents}
    with scratch_git.repository() as scratch:
        for path in (posixpath.normpath(f"{each}/.gitignore") for each in directories):
            if content := _read(top, path):
                scratch.put(path, [content])
        question = [b"./" + os.fsencode(path) + b"\0" for path in paths]
        answer = scratch.run(["check-ignore", "--stdin", "-z", "--no-index"], question)
        found = {os.fsdecode(path[2:]) for path in answer.split(b"\0") if path}
        for directory in directories if found else ():
            if index := _index(top, directory):
                scratch.put(".git/index", [index])
                # A damaged index tracks nothing.
                with contextlib.suppress(KeylessError):
                    tracked = os.fsdecode(scratch.run(["ls-files", "-z"])).split("\0")
                    found -= {posixpath.normpath(f"{directory}/{path}") for path in tracked}
    return found


def _index(top: Path, directory: str) -> bytes | None:
    """A submodule's .git is a file that names its directory."""
    named = _text(top, f"{directory}/.git").removeprefix("gitdir: ")
    place = posixpath.normpath(posixpath.join(directory, named or ".git"))
    return None if place.startswith(("/", "..")) or "\0" in place else _read(top, f"{place}/index")


def _commits(top: Path, repository: str, loose: Iterable[str]) -> dict[str, str]:
    packed = re.findall(r"(?m)^([0-9a-f]+) (refs/heads/[^\s\0]+|refs/stash)$", _text(top, f"{repository}/packed-refs"))
    found = {ref: commit for commit, ref in packed}
    refs = (ref for ref in {*found, *loose} if ".." not in ref and "\0" not in ref)
    return {ref: _text(top, f"{repository}/{ref}") or found.get(ref, "") for ref in refs}


def other_branches_moved(before: Path, now: Path, changed: Sequence[str]) -> list[str]:
    """Those at another commit than they were, and than the one that is checked out."""
    matches = [found.groups() for found in map(_REFS.fullmatch, changed) if found]
    moved = []
    for repository in sorted({repository for repository, _ref in matches}):
        head = _text(now, f"{repository}/HEAD")
        loose = [ref for each, ref in matches if each == repository and ref != "packed-refs"]
        loose += [head.removeprefix("ref: ")] if head.startswith("ref: refs/heads/") else []
        old, new = (_commits(top, repository, loose) for top in (before, now))
        checked_out = new.get(head.removeprefix("ref: "), head)
        refs = sorted(ref for ref, commit in new.items() if commit not in ("", old.get(ref), checked_out))
        moved += [f"{repository}/{ref}".removeprefix(".git/") for ref in refs]
    return moved
