"""The changes between two trees as a patch for `git apply`. Nothing of the sandbox's own repository is obeyed."""

from __future__ import annotations

import os
import posixpath
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from ..._base import trees
from ..._base.errors import KeylessError
from ..._model.exclusions import excluded_by
from ..backend import Change
from . import git_state, scratch_git

# With the spellings that git itself takes for .git on other file systems.
_GITS_OWN = re.compile(r"(?i)(^|[/\\])(\.git|git~1)[. ]*([/\\:]|$)")
_LARGEST = 512 << 20
_SHORTEST_SECRET = 8


def is_gits_own(path: str) -> bool:
    return bool(_GITS_OWN.search(path))


def select(
    before: Path, now: Path, changes: Sequence[Change], everything: bool, exclude: Sequence[str] = ()
) -> tuple[list[Change], list[str]]:
    """The changes that belong in a patch, and notes on the rest."""
    outside = [change for change in changes if not is_gits_own(change.path) and change.type != "directory"]
    chosen = [change for change in outside if change.type in ("file", "link")]
    notes = [
        f"left out, as a {each.type}: {each.path[:200]!a}" for each in outside if each.type not in ("file", "link")
    ]
    if not everything:
        ignored = git_state.ignored(before, [each.path for each in chosen if each.change == "removed"])
        ignored |= git_state.ignored(now, [each.path for each in chosen if each.change != "removed"])
        chosen = [change for change in chosen if change.path not in ignored]
        if ignored:
            notes.append(f"left out, as ignored by git: {len(ignored)}, such as {min(ignored)!a}. --all takes them.")
        # The source may have its own, and `git apply` would then refuse the whole patch.
        for change in [each for each in chosen if each.change == "added" and excluded_by(each.path, exclude)]:
            chosen.remove(change)
            notes.append(f"left out, as workspace.exclude names it: {change.path!a}. --all takes it.")
    for change in (change for change in chosen if change.type == "link" and change.change != "removed"):
        target = trees.read_link(now, change.path)
        if posixpath.normpath(posixpath.join(posixpath.dirname(change.path), target)).startswith(("/", "..")):
            notes.append(f"the link {change.path!a} leads out of the workspace, to {target!a}.")
    branches = git_state.other_branches_moved(before, now, [change.path for change in changes])
    return chosen, notes + [
        f"{ref!a} has moved but is not checked out, so the patch may lack its work." for ref in branches
    ]


def write(before: Path, now: Path, changes: Sequence[Change], secrets: Mapping[str, str], output: IO[bytes]) -> None:
    """A declared secret in a changed file is an error, before anything is written."""
    sides = {
        b"old": (before, [change for change in changes if change.change != "added"]),
        b"new": (now, [change for change in changes if change.change != "removed"]),
    }
    remedies = {b"old": "It does so in the snapshot: name an older one.", b"new": "Take it out of that file."}
    with scratch_git.repository() as scratch:
        stream = (
            piece
            for branch, (top, files) in sides.items()
            for piece in _commit(branch, top, files, _secret_guard(secrets, remedies[branch]))
        )
        scratch.run(["-c", "core.ignoreCase=false", "fast-import", "--quiet"], stream)
        output.flush()
        scratch.run(["diff-tree", "-r", "--patch", "--binary", "--find-renames", "old", "new"], stdout=output)


def _secret_guard(secrets: Mapping[str, str], remedy: str) -> Callable[[str, bytes], None]:
    values = {name: value.strip().encode() for name, value in secrets.items() if len(value.strip()) >= _SHORTEST_SECRET}

    def guard(path: str, content: bytes) -> None:
        for name in (name for name, value in values.items() if value in content):
            raise KeylessError(f"{path!a} holds the secret {name}, so no patch was made. {remedy}")

    return guard


def _commit(branch: bytes, top: Path, files: Sequence[Change], guard: Callable[[str, bytes], None]) -> Iterator[bytes]:
    """In the language of git fast-import."""
    yield b"commit refs/heads/%s\ncommitter keyless <keyless@keyless.invalid> 0 +0000\ndata 0\n" % branch
    for file in files:
        if file.type == "link":
            mode, content = b"120000", os.fsencode(trees.read_link(top, file.path))
        else:
            with trees.open_file(top, file.path) as opened:
                status = os.fstat(opened.fileno())
                if status.st_size > _LARGEST:
                    raise KeylessError(
                        f"{file.path!a} is over 512M, too large for a patch. Delete it, or have git ignore it."
                    )
                mode, content = b"100755" if status.st_mode & 0o100 else b"100644", opened.read(status.st_size)
        guard(file.path, content)
        quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(file.path))
        yield b'M %s inline "%s"\ndata %d\n' % (mode, quoted, len(content))
        yield content
        yield b"\n"
