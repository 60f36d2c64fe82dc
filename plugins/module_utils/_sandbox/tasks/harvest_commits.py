"""The agent's commits. They pass from a copy of its objects into a repository that checks each one."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._base.errors import KeylessError
from ..review import object_copy
from ..review.git_state import OBJECT_NAME, GitDirectory
from ..review.scratch_git import Repository
from . import harvest_store
from .harvest_remarks import Remarks

_MOST_OTHERS = 50
_HALF_DONE = {
    "MERGE_HEAD": "a merge",
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
}
#: Where git notes a commit that no ref may lead to, and what that is called here.
_PUT_ASIDE = {
    "MERGE_HEAD": "merging",
    "MERGE_AUTOSTASH": "autostash",
    **{f"rebase-{kind}/orig-head": "before-rebase" for kind in ("merge", "apply")},
    **{f"rebase-{kind}/autostash": "autostash" for kind in ("merge", "apply")},
}


class Commits(NamedTuple):
    #: What is checked out, or else the base. Empty if there is neither.
    head: str
    others: dict[str, str]


def lines(names: Iterable[str]) -> list[bytes]:
    return [f"{name}\n".encode() for name in names]


def between(base: str | None, tips: Iterable[str]) -> list[bytes]:
    """For the standard input of rev-list and its like."""
    return lines([*tips, *([f"^{base}"] if base else [])])


def commit_of(repository: Repository, name: str) -> str:
    """Empty unless `name` is the hash of a commit, or of a tag of one."""
    if not re.fullmatch(OBJECT_NAME, name):
        return ""
    return repository.run(["rev-parse", "--quiet", "--verify", f"{name}^{{commit}}"]).decode().strip()


def take(
    copy: Repository, checked: Repository, began: GitDirectory, now: GitDirectory, base: str, remarks: Remarks
) -> Commits:
    """`copy` has the objects of `now`."""
    known = {commit for _name, commit in _tips(began)} | set(began.refs.values())
    asked = [(name, commit) for name, commit in _tips(now) if commit not in known and commit != now.head]
    remarks.unsaved.name("there are too many branches and stashes", (name for name, _at in asked[_MOST_OTHERS:]))
    head = ""
    others: dict[str, str] = {}
    for name, tip in [*([("HEAD", now.head)] if now.head else []), *asked[:_MOST_OTHERS]]:
        had = list(filter(None, (base, head, *others.values())))
        try:
            commit = _take(copy, checked, tip, had)
        except KeylessError:
            remarks.unsaved.name("these have commits that are damaged, too large or refused by git's checks", [name])
            continue
        if name == "HEAD" and tip == now.head:
            if not base or checked.run(["merge-base", base, commit]):
                head = commit
                continue
            remarks.notes.say("the agent began a new history, so the branch has its files in one commit")
            name = "history"
        if checked.run(["rev-list", "-1", commit, "--not", *had]):
            others[_free_name(name, others)] = commit
    if base and head and checked.run(["rev-list", "-1", base, "--not", head]):
        remarks.notes.say("the agent rewrote or left the history with which it began")
    _account_for_the_rest(began, now, base, remarks)
    return Commits(head or base, others)


def _tips(git: GitDirectory) -> list[tuple[str, str]]:
    """Branches first, so that a commit gets the best of its names."""
    refs = [(ref, at) for ref, at in sorted(git.refs.items()) if not at.startswith("ref: ")]
    named = [(ref.split("/", 2)[2], at) for ref, at in refs if ref.startswith(("refs/heads/", "refs/tags/"))]
    logged = re.findall(r"(?m)^\w+ (\w+) ", git.text("logs/refs/stash"))
    stashes = dict.fromkeys(filter(None, [git.refs.get("refs/stash"), *reversed(logged)]))
    return [
        *named,
        *(("stash", commit) for commit in stashes),
        *(("worktree", commit) for commit in git.detached_worktrees.values()),
        *((name, commit) for file, name in _PUT_ASIDE.items() for commit in git.text(file).split()),
        *(("detached", commit) for commit in _left_behind(git)),
    ]


def _left_behind(git: GitDirectory) -> list[str]:
    """Commits that were made on a detached HEAD, after which something else was checked out."""
    log = git.text("logs/HEAD")
    made = set(re.findall(r"(?m)^\w+ (\w+) [^\t\n]*\t(?!checkout:|reset:)", log))
    left = re.findall(rf"\tcheckout: moving from ({OBJECT_NAME}) to ", log)
    return [commit for commit in dict.fromkeys(reversed(left)) if commit in made]


def _take(copy: Repository, checked: Repository, tip: str, had: Sequence[str]) -> str:
    if not (commit := commit_of(copy, tip)):
        raise KeylessError("It is no commit.")
    wanted = lines([commit, *(f"^{each}" for each in had)])
    with tempfile.TemporaryFile() as pack:
        copy.run(["pack-objects", "--revs", "--local", "--quiet", "--stdout"], wanted, pack)
        os.lseek(pack.fileno(), 0, os.SEEK_SET)
        checked.run(["index-pack", "--stdin", "--strict", f"--max-input-size={harvest_store.LARGEST}"], pack.fileno())
    checked.run(["rev-list", "--objects", "--quiet", "--stdin"], wanted)
    return commit


def _free_name(name: str, taken: Iterable[str]) -> str:
    """A Mac takes two spellings of a ref for one."""
    plain, used = re.sub(r"[^a-z0-9_]+", "-", name.lower())[:60].strip("-") or "branch", set(taken)
    return next(each for each in (plain, *(f"{plain}-{n}" for n in range(2, len(used) + 2))) if each not in used)


def _account_for_the_rest(began: GitDirectory, now: GitDirectory, base: str, remarks: Remarks) -> None:
    before, present = set(began.listing()), set(now.listing())
    for what in sorted({what for file, what in _HALF_DONE.items() if file in present - before}):
        remarks.cautions.say(f"the agent left {what} half done, so files may hold conflict markers")
    worktrees = set(now.listing("worktrees")) - set(began.listing("worktrees"))
    remarks.unsaved.name("these other worktrees may have files that are not committed", worktrees)
    if now.head:
        return
    is_unborn = not base and now.text("HEAD").startswith("ref: refs/heads/") and "reftable" not in present
    has_new_objects = not set(object_copy.object_files(now)) <= set(object_copy.object_files(began))
    had_one, has_one = (os.path.lexists(git.top / ".git") for git in (began, now))
    leads_elsewhere = has_one and not present and (bool(before) or not had_one)
    if (has_new_objects and not is_unborn) or leads_elsewhere:
        remarks.unsaved.say("what its repository has checked out cannot be read, so commits may be missing")
    elif base:
        remarks.notes.say("the agent deleted or broke its repository, so the branch has its files in one commit")
