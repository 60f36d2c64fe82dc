"""Work that lies only in git's data, where no patch reaches: other branches, stashes and submodules' commits."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Sequence

from .git_state import GitDirectory, Repositories
from .merged import Merged


def left_out(
    old: Repositories, new: Repositories, tops: set[str], changed: Sequence[str], merged: Merged
) -> Iterator[tuple[str, str]]:
    """Each thing, and why. It looks at the repositories in the directories `tops`, and at their submodules."""
    pending, seen = sorted(tops, reverse=True), set(tops)
    while pending:
        directory = pending.pop()
        before, now = old.at(directory), new.at(directory)
        if now:
            for ref in _stray_refs(before, now, changed, merged.commits):
                name = f"{now.path}/{ref}".removeprefix(".git/")
                yield name, "it has work that is not checked out. Have the agent merge or apply it."
        was, is_now = (git.submodules if git else {} for git in (before, now))
        for name in sorted(was.keys() | is_now.keys()):
            path = posixpath.join(directory, name)
            first, last = _checked_out(old, path, was.get(name)), _checked_out(new, path, is_now.get(name))
            if last == first and is_now.get(name) != was.get(name):
                last = is_now.get(name)
            if last not in (first, merged.pointers.get(path, first)):
                yield path, _move(first, last)
            if path not in seen:
                seen.add(path)
                pending.append(path)


def _checked_out(tree: Repositories, path: str, recorded: str | None) -> str | None:
    git = tree.at(path)
    return git.head if git and recorded else recorded


def _move(first: str | None, last: str | None) -> str:
    what = "was removed" if last is None else f"now points at {last[:64]!a}"
    return f"this submodule {what}. The patch changes its files, and you must change the pointer."


def _stray_refs(before: GitDirectory | None, now: GitDirectory, changed: Sequence[str], pushed: set[str]) -> list[str]:
    """Branches and worktrees at a commit that is new, and no part of what is checked out."""
    # In a repository that the agent cloned, the server's branches stand for the snapshot's.
    known = before.refs if before else {ref: at for ref, at in now.refs.items() if ref.startswith("refs/remotes/")}
    safe = {now.head, *known.values(), *pushed}
    own = {ref: at for ref, at in now.refs.items() if ref.startswith("refs/heads/") or ref == "refs/stash"}
    own.update(now.detached_worktrees)
    safe.update(before.detached_worktrees.values() if before else ())
    if not safe.issuperset(own.values()):
        safe |= now.history(path.removeprefix(f"{now.path}/") for path in changed)
    return sorted(ref for ref, commit in own.items() if commit not in safe)
