"""A sandbox's changes, as a list or as a patch."""

import io
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from typing import NamedTuple

from .._base import progress
from .._base.display import printable
from .._base.errors import KeylessError
from .._sandbox.backend import Backend, Change
from .._sandbox.review import checkout, patch, selection
from .._sandbox.review.compare import compare
from .output import remark

_LETTERS = {"added": "A", "modified": "M", "removed": "D"}
# git rewrites these in its ordinary work. Anything else under .git, such as a hook, is worth a line.
_GIT_BOOKKEEPING = ("objects/", "logs/", "index", "COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "refs/remotes/")


class Written(NamedTuple):
    files: int
    left_out: int


def change_lines(changes: Sequence[Change]) -> list[str]:
    """Grouped by part."""
    lines = []
    for part in dict.fromkeys(change.part for change in changes):
        own = [change for change in changes if change.part == part]
        shown = [change for change in own if not _is_bookkeeping(change)]
        lines.append(f"{part}:")
        for change in shown:
            kind = "" if change.type == "file" else f"  ({change.type})"
            lines.append(f"  {_LETTERS[change.change]} {printable(change.path)}{kind}")
        if len(shown) < len(own):
            lines.append(f"  and git's objects, logs and index (files: {len(own) - len(shown)})")
    return lines


def _is_bookkeeping(change: Change) -> bool:
    inside = change.path.removeprefix(".git/")
    is_routine = any(inside.startswith(each) if each.endswith("/") else inside == each for each in _GIT_BOOKKEEPING)
    return change.part == "workspace" and inside != change.path and is_routine and not inside.startswith("objects/info")


def write_patch(backend: Backend, name: str, label: str, *, everything: bool, raw: bool, exact: bool) -> Written:
    """Unless it must be `exact`, it is made safe for a terminal."""
    trees = backend.snapshots.workspaces(name, label)
    if trees is None:
        raise KeylessError(f"The workspace of {name} is no clone. Its files are in its source, so use git there.")
    sandbox, source = backend.settings.find(name).sandbox, backend.work(name).origin().source
    target, changes = checkout.of(source, trees[0]), compare(*trees, "workspace")
    with tempfile.TemporaryFile() as whole:
        with progress.step("Making the patch"):
            exclude = sandbox.workspace.exclude
            made = selection.select(*trees, changes, target, everything=everything, raw=raw, exclude=exclude)
            count = patch.write(made, sandbox.secrets, whole)
        whole.seek(0)
        sys.stdout.flush()
        if exact:
            shutil.copyfileobj(whole, sys.stdout.buffer)
        else:
            for line in io.TextIOWrapper(whole, "utf-8", "surrogateescape", newline="\n"):
                sys.stdout.write(printable(line, keep="\n\t\\"))
    for note in made.notes:
        remark(note)
    if count and made.prefix:
        remark(f"The paths begin with {made.prefix!a}. Apply the patch in that directory, or at the repository's top.")
    elif count and not raw and source and source.startswith("/") and not os.path.isdir(source):
        remark(f"{source!a} is gone. If it lay below a repository's top, give `git apply` that path with --directory.")
    for path, reason in sorted(made.left_out.items()):
        remark(f"left out {path[:200]!a}: {reason}")
    return Written(count, len(made.left_out))
