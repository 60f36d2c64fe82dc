"""The operator's repository, in which a patch is to be applied. A workspace may be only a part of it."""

from __future__ import annotations

import contextlib
import itertools
import os
import posixpath
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from ..._base import readers, system, trees
from ..._base.errors import KeylessError
from ..._base.readers import ROOT, Reader
from .. import sources
from ..backend import Backend, Warn
from . import git_state
from .git_state import GitDirectory
from .scratch_git import Repository

#: In bytes. The system's limit, less some room for the name of a scratch repository.
LONGEST_PATH = (4096 if system.NAME == "linux" else 1024) - 64
#: Gives the top below which a path lies.
Tree = Callable[[str], Path]


def whole(top: Path) -> Tree:
    return lambda _path: top


@dataclass(frozen=True)
class Checkout:
    top: Path
    #: From its top to the workspace, with a slash at the end. `git apply` skips a path that lacks it, in silence.
    prefix: str
    git: GitDirectory
    #: What a linked worktree shares with the main one.
    common: GitDirectory
    #: The directory that was copied, if it is on this host.
    source: Path | None
    #: Of the source and the repository around it.
    reader: Reader = ROOT

    @property
    def tracked_from_above(self) -> set[str]:
        """The workspace's files that the repository around it tracks."""
        index = (self.git.index or {}) if self.prefix else {}
        return {path.removeprefix(self.prefix) for path in index if path.startswith(self.prefix)}

    def files_under(self, directory: str) -> set[str]:
        """In the source, which also has those that were excluded."""
        if self.source:
            with (
                contextlib.suppress(OSError),
                self.reader.unless_refused(self.source / directory),
                trees.opened(self.source, directory.split("/")) as opened,
            ):
                return {f"{directory}/{node.path}" for node in trees.walk(opened) if not node.is_directory}
        return set()

    def fits(self, path: str) -> bool:
        return len(os.fsencode(self.prefix + path)) <= LONGEST_PATH

    def copy_rules(self, name: str, tree: Tree, paths: Iterable[str], scratch: Repository, *, outer: bool) -> None:
        """Each file called `name` that bears on these paths of `tree`. With `outer`, those above the workspace too."""
        above = git_state.directories_above([self.prefix[:-1]]) if outer and self.prefix else ()
        within = git_state.directories_above(paths)
        places = (whole(self.top), "", above, self.reader), (tree, self.prefix, within, ROOT)
        for top_for, start, directories, reader in places:
            for path in filter(self.fits, (posixpath.join(each, name) for each in directories)):
                if content := git_state.read(top_for(path), path, reader):
                    scratch.put(start + path, [content])


def of(source: str | None, before: Path, reader: Reader = ROOT) -> Checkout:
    """`before` is the snapshot. It stands for the source, unless that lies below the top of a repository."""
    real = None
    with reader.unless_refused(source):
        real = Path(os.path.realpath(source)) if source and source.startswith("/") else None
        top = _top_above(real) if real and real.is_dir() else None
        if real and top and top != real:
            named = git_state.Repositories(top, reader).link_in("") or ".git"
            git = GitDirectory(Path(os.path.realpath(top / named)), ".", reader)
            common = GitDirectory(Path(os.path.realpath(git.top / git.text("commondir"))), ".", reader)
            return Checkout(top, f"{real.relative_to(top)}/", git, common, real, reader)
    return Checkout(before, "", GitDirectory(before, ".git"), GitDirectory(before, ".git"), real, reader)


def of_clone(backend: Backend, name: str, before: Path, warn: Warn) -> Checkout:
    """Its source is read as whoever named it."""
    try:
        reader = readers.of(sources.reader_uid(name))
    except KeylessError as error:
        # The work must still come out.
        warn(f"{error} So it is not looked at.")
        return of(None, before)
    return of(backend.work(name).origin().source, before, reader)


def _top_above(directory: Path) -> Path | None:
    """As git finds it, without leaving the file system."""
    device = directory.stat().st_dev
    steps = itertools.takewhile(lambda step: step.stat().st_dev == device, (directory, *directory.parents))
    return next((step for step in steps if (step / ".git").is_file() or (step / ".git/HEAD").is_file()), None)
