"""Take a task's commits into the user's repository. No ref, index or file of the working tree changes here."""

from __future__ import annotations

import hashlib
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from .._base.errors import KeylessError
from . import git_helper
from .fetch_parcel import Label, Parcel
from .git_helper import Failure, git

#: Marks the commit that carries a task's changes over to the user's history.
TRAILER = "Keyless-Work: "


class Placed(NamedTuple):
    #: The user's commit from which it sets out. Empty for a history of its own.
    base: str
    head: str
    note: str = ""


def enter_repository() -> None:
    """At its top, since some of git's commands see only the current directory."""
    try:
        os.chdir(git("rev-parse", "--show-cdup").removesuffix("\n") or ".")
    except Failure as error:
        raise KeylessError(
            "This directory is in no git repository that you can use. "
            "Go to your checkout. If the project has none, run `git init`."
        ) from error


def commit_of(name: str) -> str:
    return git("rev-parse", "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}", fine=(0, 1)).strip()


def bring(parcel: Parcel) -> None:
    label, saved = parcel.label, parcel.label.saved
    base, kind = saved.result.base, git("rev-parse", "--show-object-format").strip()
    tips = list(filter(None, (saved.result.head, saved.start, *saved.others.values())))
    if base and not git_helper.has([base]):
        raise KeylessError(
            f"{label.task} began at the commit {base[:12]}, which this repository lacks. "
            "Either it is another project, or you must first fetch that commit from the task's source."
        )
    if {len(tip) for tip in tips} != {{"sha1": 40, "sha256": 64}[kind]}:
        raise KeylessError(f"This repository uses {kind}, and that of {label.task} does not.")
    if saved.pack and not git_helper.has(tips):
        _bring_pack(parcel, saved.pack, tips)
    if saved.large_files:
        for digest, path in git_helper.large_files(tips, [base] if base else [], os.environ).items():
            if digest in saved.large_files and not path.exists():
                _bring_large_file(parcel, digest, path)


def _bring_pack(parcel: Parcel, part: str, tips: list[str]) -> None:
    """It is checked in a repository apart, since git keeps some of what it has refused."""
    refusal = f"git's checks refused the commits of {parcel.label.task}, so nothing was fetched."
    with git_helper.repository_apart() as (apart, env), git_helper.failing_as(refusal):
        git_helper.lend_history(apart)
        with (apart / "draft").open("wb") as draft:
            draft.writelines(parcel.read(part))
        with (apart / "draft").open("rb") as pack:
            git("index-pack", "--stdin", "--strict", stdin=pack, env=env)
        git("rev-list", "--objects", "--quiet", "--stdin", "--not", "--alternate-refs", feed=tips, env=env)
        with (apart / "draft").open("rb") as pack:
            git("index-pack", "--stdin", stdin=pack)


def _bring_large_file(parcel: Parcel, expected: str, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as place:
        digest, draft = hashlib.sha256(), Path(place, "draft")
        with draft.open("wb") as file:
            for chunk in parcel.read(expected):
                digest.update(chunk)
                file.write(chunk)
        if digest.hexdigest() != expected:
            raise KeylessError(f"A file of Git LFS is damaged ({expected[:12]}), so no branch was made.")
        draft.rename(path)


def place(label: Label, head: str, branch: str) -> Placed:
    """A task that began without a commit has a history of its own, so its changes are carried over to HEAD."""
    saved = label.saved
    if not saved.start:
        return Placed(saved.result.base or "", head)
    carried = "the task began without a commit, so its changes are one commit on top of yours"
    if tip := commit_of(f"refs/heads/{branch}"):
        if earlier := git("rev-list", "-1", "--fixed-strings", f"--grep={TRAILER}{head}", tip, "--").strip():
            return Placed(commit_of(f"{earlier}^"), earlier, carried)
        if not git("rev-list", "-1", head, "--not", tip, "--"):
            return Placed("", head)
    if not (own := commit_of("HEAD")):
        return Placed("", head)
    began = {(blob, saved.prefix + path) for blob, path in _files(saved.start)}
    if began and began.isdisjoint(_files(own)):
        raise KeylessError(
            f"This repository has none of the files with which {label.task} began, so it seems to be another project. "
            "Go to the right one, or to a new directory in which you have run `git init`."
        )
    try:
        return Placed(own, _carry_over(label, saved.start, head, own), carried)
    except Failure:
        return Placed("", head, "its changes do not apply to your HEAD, so the branch has a history of its own")


def _files(commit: str) -> set[tuple[str, str]]:
    entries = (entry.partition("\t") for entry in git("ls-tree", "-r", "-z", commit).split("\0") if entry)
    return {(words.split()[2], path) for words, _tab, path in entries}


def _carry_over(label: Label, start: str, head: str, own: str) -> str:
    with tempfile.TemporaryDirectory() as scratch, open(f"{scratch}/patch", "wb") as patch:
        env = {**os.environ, "GIT_INDEX_FILE": f"{scratch}/index"}
        whole = ("-c", "core.splitIndex=false", "-c", "core.sparseCheckout=false")
        git("diff-tree", "-r", "--patch", "--binary", "--no-renames", start, head, stdout=patch)
        git(*whole, "read-tree", own, env=env)
        git(
            *whole, "apply", "--cached", "--whitespace=nowarn", f"--directory={label.saved.prefix}", patch.name, env=env
        )
        tree = git(*whole, "write-tree", env=env).strip()
    name, email = git("log", "-1", "--no-show-signature", "--format=%an%n%ae", start, "--").splitlines()
    for who in ("AUTHOR", "COMMITTER"):
        env.update({f"GIT_{who}_NAME": name, f"GIT_{who}_EMAIL": email})
    message = [f"The work of {label.task}", "", TRAILER + head]
    return git("commit-tree", "--no-gpg-sign", "-p", own, tree, feed=message, env=env).strip()
