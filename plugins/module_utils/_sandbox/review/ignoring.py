"""Which changes git would ignore."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Sequence

from . import git_state, scratch_git
from .checkout import Checkout, whole
from .git_state import Repositories


def covered(tree: Repositories, checkout: Checkout, paths: Sequence[str], more_rules: bytes = b"") -> set[str]:
    """Those that a .gitignore covers. A directory ends in a slash."""
    if not paths:
        return set()
    with scratch_git.repository() as scratch:
        # A repository that tracks nothing here, such as one of dotfiles in the home, may well ignore all of it.
        checkout.copy_rules(".gitignore", whole(tree.top), paths, scratch, outer=bool(checkout.tracked_from_above))
        scratch.put(".git/info/exclude", [more_rules])
        start = os.fsencode(f"./{checkout.prefix}")
        question = [start + os.fsencode(path) + b"\0" for path in paths]
        answer = scratch.run(["check-ignore", "--stdin", "-z", "--no-index"], question)
    return {os.fsdecode(path.removeprefix(start)) for path in answer.split(b"\0") if path}


def tracked(sides: Sequence[Repositories], checkout: Checkout, paths: set[str]) -> tuple[set[str], list[str]]:
    """Those that a repository tracks or tracked, and the repositories that cannot tell."""
    if not paths:
        return set(), []
    found, unreadable = checkout.tracked_from_above, set()
    if checkout.prefix and checkout.git.index is None:
        unreadable.add(str(checkout.git.top))
    for directory in git_state.directories_above(paths):
        for git in filter(None, (side.at(directory) for side in sides)):
            found.update(posixpath.join(directory, path) for path in git.index or ())
            unreadable.update([git.path] if git.index is None else [])
    return found & paths, sorted(unreadable)
