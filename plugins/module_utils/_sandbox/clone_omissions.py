"""What a clone does not take from its source, and what git is told about that."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from .._base import copies
from .._base.errors import KeylessError
from .._base.readers import ROOT, Reader
from .._model.exclusions import is_excluded, spares_committed
from .._model.sandbox import Workspace
from . import clone_git, clone_staged, environments, linked
from .clone_git import CopiedGit, Git, unquoted

_LISTED = 10


@dataclass
class Omissions:
    """It is asked about each path while `source` is copied."""

    source: Path
    patterns: Sequence[str]
    reader: Reader = ROOT
    #: Where the source has its git data, if that is elsewhere.
    link: linked.Link | None = None
    excluded: list[str] = field(default_factory=list)
    #: What the reader is refused. Git is told of these as of the excluded ones.
    closed: list[str] = field(default_factory=list)
    #: Python's. Their programs name the source by its whole path.
    environments: list[str] = field(default_factory=list)
    #: The repository's other checkouts, which lie in this one.
    worktrees: list[str] = field(default_factory=list)
    #: Environments that share a directory with other files, each with the test for its own entries.
    mixed: dict[PurePosixPath, Callable[[PurePosixPath], bool]] = field(default_factory=dict)
    #: The path of each `.git`.
    repositories: list[str] = field(default_factory=list)

    def __call__(self, path: PurePosixPath, is_directory: bool) -> bool:
        whole = self.source / path
        if ".git" in path.parts:
            self.repositories += [] if ".git" in path.parent.parts else [str(path)]
            # The list of the other checkouts would keep the agent off their branches, and holds what they have staged.
            return str(path) == ".git/worktrees" or is_excluded(path, is_directory, self.patterns)
        if is_excluded(path, is_directory, self.patterns):
            self.excluded.append(str(path))
        elif any(top in path.parents and is_own(path.relative_to(top)) for top, is_own in self.mixed.items()):
            return True
        elif not is_directory and path.name not in environments.USUAL_NAMES:
            return False
        elif environments.is_one(whole):
            has_git = any(_has_git(self.source / parent) for parent in path.parents)
            if not has_git and (is_own := environments.among_other_files(whole)):
                self.mixed[path] = is_own
                return False
            self.environments.append(str(path))
        elif is_directory and os.path.lexists(self.source / ".git") and _is_worktree(whole):
            self.worktrees.append(str(path))
        else:
            return False
        return True

    def can_do_without(self, path: PurePosixPath, is_directory: bool) -> bool:
        """About what the reader is refused. A part of a repository would pass for the whole."""
        if ".git" in path.parts:
            return self(path, is_directory)
        (self.excluded if is_excluded(path, is_directory, self.patterns) else self.closed).append(str(path))
        return True


def _has_git(directory: Path) -> bool:
    return bool(linked.named_by(directory) or linked.text_of(directory, ".git/HEAD"))


def _is_worktree(directory: Path) -> bool:
    # A submodule can have "worktrees" in its path too.
    return linked.is_worktree(directory) and not os.path.exists(directory / linked.named_by(directory) / "config")


def settle(copy: Path, left: Omissions, owner: tuple[int, int]) -> list[str]:
    """Returns warnings."""
    dropped = set(left.environments)
    for top, git in _repositories(copy, left.environments, owner):
        tracked = {str(step) for name in git("ls-files").splitlines() for step in _steps(top, name)}
        for path in sorted(dropped & tracked):
            # A test's fixture, or an environment that was made over the project's own files.
            dropped.remove(path)
            _copy_after_all(copy, path, left, owner)
    committed: list[str] = []
    staged: list[str] = []
    unread: list[str] = []
    absent = {*left.excluded, *left.closed}
    for top, git in _repositories(copy, [*absent, *left.repositories], owner):
        restored, remaining = _take_back_to_head(git, top, absent, spares_committed(left.patterns))
        committed += restored
        # The copy has lost the top's list of worktrees, so the source's is read.
        common = git.own if top.parts else left.link.common if left.link else left.source / ".git"
        reader = ROOT if top.parts else left.reader
        elsewhere, failed = clone_staged.in_other_worktrees(git, top, common, left.patterns, reader)
        staged += [*remaining, *elsewhere]
        unread += failed
    return notes(
        {
            f"{left.reader.name} cannot read these, so they were left out": left.closed,
            "these Python environments work only where they were made, so they were left out. "
            "`setup` can make new ones": dropped,
            "these hold a Python environment among other files, so only those were copied": map(str, left.mixed),
            "these are other git worktrees, so they were left out": left.worktrees,
            "git tracks these, so the clone has them as committed, unless workspace.exclude names them": committed,
            "git's objects still hold what was staged for these excluded files": staged,
            "git's objects may hold excluded files that are staged in these, which could not be read": unread,
        }
    )


def notes(found: Mapping[str, Iterable[str]]) -> list[str]:
    listed = {what: sorted(set(names)) for what, names in found.items()}
    return [
        f"{what}: {names[:_LISTED]!a}" + (f" and {len(names) - _LISTED} more" if len(names) > _LISTED else "")
        for what, names in listed.items()
        if names
    ]


def _steps(top: PurePosixPath, name: str) -> list[PurePosixPath]:
    path = top / unquoted(name)
    return [path, *path.parents]


def _repositories(
    copy: Path, paths: Sequence[str], owner: tuple[int, int]
) -> Iterator[tuple[PurePosixPath, CopiedGit]]:
    """Those that lie above any of the paths."""
    for top in sorted({parent for path in paths for parent in PurePosixPath(path).parents}):
        git = clone_git.at(copy, str(top), owner) if os.path.lexists(copy / top / ".git") else None
        if git and git("rev-parse", "--git-dir", check=False):
            yield top, git


def _copy_after_all(copy: Path, path: str, left: Omissions, owner: tuple[int, int]) -> None:
    whole = left.source / path
    with left.reader.acting():
        text = os.readlink(whole) if whole.is_symlink() else None
    if text is not None:
        os.symlink(text, copy / path)
    else:
        (copy / path).mkdir(0o755)
        found = copies.copy(
            str(whole),
            copy / path,
            lambda below, kind: is_excluded(path / below, kind, left.patterns),
            owner=owner,
            reader=left.reader,
            closed=lambda below, kind: left.can_do_without(path / below, kind),
        )
        left.excluded += [f"{path}/{each}" for each in found]
    os.lchown(copy / path, *owner)


def _take_back_to_head(git: Git, top: PurePosixPath, excluded: set[str], restore: bool) -> tuple[list[str], list[str]]:
    """Returns the files that were restored, and those whose staged content could not be removed."""

    def entries(listing: str) -> dict[str, list[str]]:
        pairs = (line.split("\t") for line in listing.splitlines())
        return {name: words.split() for words, name in pairs if not excluded.isdisjoint(map(str, _steps(top, name)))}

    index = entries(git("ls-files", "--stage")) if excluded else {}
    head = entries(git("ls-tree", "-r", "HEAD")) if index and git.head() else {}
    committed = {name: head[name] for name in index if name in head}
    if index:
        git("update-index", "--force-remove", "--stdin", stdin=index)
        git("update-index", "--index-info", stdin=(f"{' '.join(words)}\t{name}" for name, words in committed.items()))
    if committed and restore:
        try:
            git("checkout-index", "--index", "--stdin", stdin=committed)
        except KeylessError:
            # A partial clone may lack their content.
            restore = False
    if committed and not restore:
        # Without this, `git add -A` would commit the deletion of a file that was only left out.
        git("update-index", "--skip-worktree", "--stdin", stdin=committed)
    # A `git add`, even one that was undone or made in another worktree, has left the content among the objects.
    git("prune", check=False)
    staged = {words[1]: name for name, words in index.items() if words[1] not in committed.get(name, ())}
    held = git("cat-file", "--batch-check=%(objectname) %(objectsize)", stdin=staged, check=False) if staged else ""
    remaining = [staged[line.split()[0]] for line in held.splitlines() if not line.endswith((" missing", " 0"))]
    return [str(top / unquoted(name)) for name in committed if restore], [str(top / unquoted(one)) for one in remaining]


def history_warnings(copy: Path, git: Git | None, exclude: Sequence[str], copied: Iterable[str]) -> list[str]:
    def matching(names: Iterable[str], patterns: Sequence[str]) -> list[str]:
        return [name for name in set(names) if name and is_excluded(PurePosixPath(name), True, patterns)]

    def in_objects(*revisions: str) -> list[str]:
        lines = git("rev-list", "--objects", "--missing=allow-any", *revisions).splitlines() if git and exclude else []
        return matching((line.partition(" ")[2] for line in lines), exclude)

    absent = [name for name in in_objects("--all") if not os.path.lexists(copy / name)]
    # A stash, or a commit that was amended, holds what its owner does not count as committed.
    put_aside = in_objects("--reflog", "--not", "--branches", "--remotes", "--tags", "--glob=refs/keyless")
    replaced = exclude and not set(exclude) >= set(Workspace.exclude)
    return notes(
        {
            "git's history still holds these excluded files": [*absent, *put_aside],
            "workspace.exclude replaces the default list, so these were copied": (
                matching(copied, Workspace.exclude) if replaced else []
            ),
        }
    )
