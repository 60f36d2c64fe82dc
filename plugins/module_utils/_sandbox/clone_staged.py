"""Excluded files that are staged in a repository's other worktrees, which share its objects."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from .._base import trees
from .._base.errors import KeylessError
from .._base.readers import Reader
from .._model.exclusions import excluded_by
from .clone_git import CopiedGit, unquoted

_LARGEST_INDEX = 1 << 30


def in_other_worktrees(
    git: CopiedGit, top: PurePosixPath, common: Path, patterns: Sequence[str], reader: Reader
) -> tuple[list[str], list[str]]:
    """Those whose content outlasted `git prune`, as it does in a pack, and the indexes that could not be read."""
    try:
        with reader.acting():
            if not patterns or not (common / "worktrees").is_dir():
                return [], []
            others = os.listdir(common / "worktrees")
    except PermissionError:
        return [], [str(top / ".git/worktrees")]
    lines, unread = set(), []
    for index in ("index", *(f"worktrees/{name}/index" for name in others)):
        try:
            with reader.acting():
                content = trees.read_file(common, index, _LARGEST_INDEX)
            lines.update(_entries(git, content))
        except (KeylessError, PermissionError):
            unread.append(str(top / ".git" / index))
    pairs = (line.split("\t") for line in lines.difference(git("ls-files", "--stage").splitlines()))
    named = ((words.split()[1], str(top / unquoted(name))) for words, name in pairs)
    staged = [(blob, path) for blob, path in named if excluded_by(path, patterns)]
    if not staged:
        return [], unread
    committed = set(git("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--all").split())
    asked = {blob for blob, _path in staged} - committed
    sizes = git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=asked, check=False).splitlines()
    held = {line.split()[0] for line in sizes if not line.endswith((" missing", " 0"))}
    return [path for blob, path in staged if blob in held], unread


def _entries(git: CopiedGit, index: bytes | None) -> list[str]:
    if not index:
        return []
    with tempfile.NamedTemporaryFile(dir=git.own) as file:
        file.write(index)
        file.flush()
        os.fchown(file.fileno(), *git.owner)
        return replace(git, env={**git.env, "GIT_INDEX_FILE": file.name})("ls-files", "--stage").splitlines()
