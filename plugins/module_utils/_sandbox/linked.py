"""A checkout whose git data lies elsewhere: a linked worktree, or a submodule.

Anyone who can write the checkout can make its `.git` file name any repository. So that one must name the checkout too.
"""

from __future__ import annotations

import os
import posixpath
import re
from dataclasses import dataclass
from pathlib import Path

from .._base import trees
from .._base.errors import KeylessError
from .._model.sandbox import Mount

WORK_TREE_SETTING = re.compile(r"(?im)^[ \t]*worktree[ \t]*=[ \t]*(.*?)[ \t\r]*$")


@dataclass(frozen=True)
class Link:
    checkout: Path
    #: Its HEAD and index are here.
    own: Path
    #: The objects, branches and settings. For a submodule, it is the same directory.
    common: Path
    #: The two paths by which the checkout and `own` name each other. Either may be relative.
    there: str
    back: str

    def mounts(self, workspace_at: str, mode: str) -> list[Mount]:
        """Both of those paths must hold in the sandbox, or `git worktree prune` there deletes the checkout's HEAD."""
        own = posixpath.normpath(posixpath.join(workspace_at, self.there))
        checkout = posixpath.normpath(posixpath.join(own, self.back))
        places = {self.common: posixpath.dirname(posixpath.dirname(own)), self.checkout: checkout}
        return [
            Mount(str(source), dest, "rw" if mode == "rw" else "ro")
            for source, dest in places.items()
            if dest != workspace_at
        ]


def text_of(top: Path, path: str) -> str:
    return os.fsdecode(trees.read_file(top, path) or b"").rstrip("\r\n")


def named_by(checkout: Path) -> str:
    """What its `.git` names, if that is a file."""
    text = text_of(checkout, ".git")
    return text.removeprefix("gitdir: ") if text.startswith("gitdir: ") and "\0" not in text else ""


def is_worktree(checkout: Path) -> bool:
    return Path(named_by(checkout)).parent.name == "worktrees"


def find(checkout: Path) -> Link | None:
    """`checkout` has its links resolved."""
    if not (there := named_by(checkout)):
        return None
    own = common = Path(os.path.realpath(checkout / there))
    if is_worktree(checkout):
        common, back = own.parent.parent, posixpath.dirname(text_of(own, "gitdir"))
        is_whole = own.parent.name == "worktrees" and text_of(own, "commondir") == "../.."
        remedy = "Run `git worktree repair` in it."
    else:
        named = WORK_TREE_SETTING.search(text_of(own, "config"))
        is_whole, back, remedy = True, named[1].strip('"') if named else "", "Name a whole checkout."
    if not (is_whole and back and "\0" not in back and os.path.realpath(own / back) == str(checkout)):
        raise KeylessError(f"has its git data in {there!a}, which is gone or does not name it in turn. {remedy}")
    if common.stat().st_uid != checkout.stat().st_uid:
        raise KeylessError(f"has its git data in {str(common)!a}, which belongs to another user. Give both to one.")
    return Link(checkout, own, common, there, back)
