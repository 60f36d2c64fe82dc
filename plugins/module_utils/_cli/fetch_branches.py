"""Make the branches of a task. One that exists is never moved."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.errors import KeylessError
from .fetch_objects import commit_of
from .git_helper import git

_ADVICE = "Name another with --branch."


def check_name(branch: str) -> None:
    # check-ref-format says nothing, and only ends with 1.
    is_valid = git("check-ref-format", "--normalize", f"refs/heads/{branch}", fine=(0, 1)) == f"refs/heads/{branch}\n"
    if not is_valid or branch.startswith("-") or branch == "HEAD":
        raise KeylessError(f"{branch!r} cannot name a branch.")


def make(wanted: Mapping[str, str], task: str) -> dict[str, str]:
    """All or none. Returns "new", "unchanged" or "ahead" for each. The last has the user's commits on top."""
    existing = git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/").splitlines()
    checked_out = git("worktree", "list", "--porcelain").splitlines()
    states = {}
    for branch, commit in wanted.items():
        if branch in existing:
            states[branch] = _state_of(branch, commit, task)
            continue
        for other in (
            each for each in existing if f"{branch}/".startswith(f"{each}/") or each.startswith(f"{branch}/")
        ):
            raise KeylessError(f"git cannot have a branch {branch} beside your branch {other}. {_ADVICE}")
        if f"branch refs/heads/{branch}" in checked_out:
            raise KeylessError(f"{branch} is checked out, so making it would change your HEAD. {_ADVICE}")
        states[branch] = "new"
    creations = (f"create refs/heads/{branch} {wanted[branch]}" for branch in wanted if states[branch] == "new")
    git("update-ref", "--no-deref", "--create-reflog", "-m", f"keyless fetch {task}", "--stdin", feed=creations)
    return states


def _state_of(branch: str, commit: str, task: str) -> str:
    tip = commit_of(f"refs/heads/{branch}")
    if tip == commit:
        return "unchanged"
    if not git("rev-list", "-1", commit, "--not", tip, "--"):
        return "ahead"
    raise KeylessError(f"You have a branch {branch} that is not the work of {task}, and it stays as it is. {_ADVICE}")
