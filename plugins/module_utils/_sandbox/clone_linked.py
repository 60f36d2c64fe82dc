"""Make the copy of a linked worktree or of a submodule a repository of its own."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from .._base import copies, files, trees
from .._base.readers import Reader
from .._model.exclusions import is_excluded
from . import git_setup, linked
from .linked import Link

# The rest of the common directory is the main checkout's own: see gitrepository-layout(5).
_SHARED = ("config", "description", "hooks", "info", "lfs", "logs", "objects", "packed-refs", "refs", "shallow")
_NOT_SHARED = ("info/sparse-checkout", "logs/HEAD", "refs/bisect", "refs/rewritten", "refs/worktree")
_TIES = ("commondir", "gitdir", "locked", "worktrees")
_BARE = re.compile(r"(?im)^([ \t]*bare[ \t]*=).*$")


def bring_history(link: Link, copy: Path, reader: Reader) -> None:
    git = copy / ".git"
    git.unlink()
    git.mkdir(0o755)
    if link.common != link.own:
        _add(link.common, git, reader, lambda path: path.parts[0] in _SHARED and str(path) not in _NOT_SHARED)
    _add(link.own, git, reader, lambda path: str(path) not in _TIES)
    _set_work_tree(git, copy)
    for path in [node.path for node in trees.walk_whole(copy) if node.name == ".git" and not node.is_directory]:
        submodule = (copy / path).parent
        named = linked.named_by(submodule)
        with reader.acting():
            was = Path(os.path.realpath((link.checkout / path).parent / named))
        if was.is_relative_to(link.own):
            now = git / was.relative_to(link.own)
            files.write(files.Entry(copy / path, f"gitdir: {os.path.relpath(now, submodule)}\n"))
            _set_work_tree(now, submodule)


def _add(source: Path, git: Path, reader: Reader, takes: Callable[[PurePosixPath], bool]) -> None:
    def excludes(path: PurePosixPath, is_directory: bool) -> bool:
        return not takes(path) or is_excluded(".git" / path, is_directory, ())

    with tempfile.TemporaryDirectory(dir=git.parent) as scratch:
        copies.copy(str(source), Path(scratch), excludes, reader=reader)
        _merge(Path(scratch), git)


def _merge(source: Path, target: Path) -> None:
    for path in source.iterdir():
        there = target / path.name
        if all(each.is_dir() and not each.is_symlink() for each in (path, there)):
            _merge(path, there)
        else:
            files.remove(there)
            path.rename(there)


def _set_work_tree(git: Path, top: Path) -> None:
    line = f"\tworktree = {git_setup.quoted(os.path.relpath(top, git))}"
    for name in ("config", "config.worktree") if os.path.realpath(git) == str(git) else ():
        if text := linked.text_of(git, name):
            text = linked.WORK_TREE_SETTING.sub(lambda _found: line, _BARE.sub(r"\1 false", text))
            files.write(files.Entry(git / name, f"{text}\n"))
