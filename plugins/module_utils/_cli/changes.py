"""A sandbox's changes, as a list or as a patch."""

import io
import shutil
import sys
import tempfile
from collections.abc import Sequence

from .._base.display import printable
from .._base.errors import KeylessError
from .._sandbox.backend import Backend, Change
from .._sandbox.review import patch
from .._sandbox.review.compare import compare
from .output import remark

_LETTERS = {"added": "A", "modified": "M", "removed": "D"}
# git rewrites these in its ordinary work. Anything else under .git, such as a hook, is worth a line.
_GIT_BOOKKEEPING = ("objects/", "logs/", "index", "COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "refs/remotes/")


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


def write_patch(backend: Backend, name: str, label: str, everything: bool, exact: bool) -> int:
    """Unless it must be `exact`, it is made safe for a terminal. Returns the number of files."""
    trees = backend.snapshots.workspaces(name, label)
    if trees is None:
        raise KeylessError(f"The workspace of {name} is no clone. Its files are in its source, so use git there.")
    sandbox = backend.settings.find(name).sandbox
    chosen, notes = patch.select(*trees, compare(*trees, "workspace"), everything, sandbox.workspace.exclude)
    with tempfile.TemporaryFile() as whole:
        patch.write(*trees, chosen, sandbox.secrets, whole)
        whole.seek(0)
        sys.stdout.flush()
        if exact:
            shutil.copyfileobj(whole, sys.stdout.buffer)
        else:
            for line in io.TextIOWrapper(whole, "utf-8", "surrogateescape", newline="\n"):
                sys.stdout.write(printable(line, keep="\n\t\\"))
    for note in notes:
        remark(note)
    return len({change.path for change in chosen})
