"""A sandbox's changes, as a list or as a patch."""

import contextlib
import io
import shutil
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Optional

from .._base import progress
from .._base.display import printable
from .._base.errors import KeylessError
from .._sandbox.backend import BASELINE, Backend, Change
from .._sandbox.review import checkout, clutter, merged, patch, pushes, selection
from .._sandbox.review.compare import compare
from .output import remark

_LETTERS = {"added": "A", "modified": "M", "removed": "D"}
# git rewrites these in its ordinary work. Anything else under .git, such as a hook, is worth a line.
_GIT_BOOKKEEPING = ("objects/", "logs/", "index", "COMMIT_EDITMSG", "ORIG_HEAD", "FETCH_HEAD", "refs/remotes/")
_PLACES_NAMED = 5


class Written(NamedTuple):
    files: int
    left_out: int


def _remark_on_refusals(target: checkout.Checkout) -> None:
    for path in sorted(target.reader.refused):
        remark(f"{target.reader.name} cannot read {path[:200]!a}, so it was not taken into account.")


def _is_gone(target: checkout.Checkout) -> bool:
    with contextlib.suppress(OSError), target.reader.acting():
        return target.source is not None and not target.source.is_dir()
    return False


def clutter_among(changes: Sequence[Change], backend: Backend, name: str, label: str) -> clutter.Clutter:
    # If git cannot tell, as on a full disk, all of the workspace is listed.
    with contextlib.suppress(KeylessError, OSError):
        trees, began = (backend.snapshots.workspaces(name, each) for each in (label, BASELINE))
        if trees and began:
            target = checkout.of_clone(backend, name, began[0], remark)
            found = clutter.among(changes, began[0], *trees, target)
            _remark_on_refusals(target)
            return found
    return clutter.Clutter({}, {}, clutter.in_home(changes))


def change_lines(changes: Sequence[Change], counted: Optional[clutter.Clutter] = None) -> list[str]:
    """Grouped by part."""
    lines, counted = [], counted or clutter.Clutter({}, {}, {})
    for part in dict.fromkeys(change.part for change in changes):
        own = [change for change in changes if change.part == part]
        shown = [change for change in own if not _is_bookkeeping(change)]
        lines.append(f"{part}:")
        for change in (change for change in shown if not any(change in kind for kind in counted)):
            kind = "" if change.type == "file" else f"  ({change.type})"
            lines.append(f"  {_LETTERS[change.change]} {printable(change.path)}{kind}")
        lines += _clutter_lines(counted, part)
        if len(shown) < len(own):
            lines.append(f"  and git's objects, logs and index (files: {len(own) - len(shown)})")
    return lines


def _clutter_lines(counted: clutter.Clutter, part: str) -> Iterator[str]:
    if part == "workspace":
        for place, files in sorted(Counter(counted.newly_ignored.values()).items()):
            yield f"  A {printable(place)}  (files: {files}, which only a new rule has git ignore; --all lists them)"
        yield from _count("what git ignores", counted.ignored)
    elif part == "home":
        yield from _count("caches", counted.cached)


def _count(what: str, places: Mapping[Change, str]) -> Iterator[str]:
    if places:
        names = [printable(place[:80]) for place, _files in Counter(places.values()).most_common()]
        named = ", ".join(names[:_PLACES_NAMED]) + (" and more" if names[_PLACES_NAMED:] else "")
        yield f"  and {what}: {named} (files: {len(places)}; --all lists them)"


def _is_bookkeeping(change: Change) -> bool:
    inside = change.path.removeprefix(".git/")
    is_routine = any(inside.startswith(each) if each.endswith("/") else inside == each for each in _GIT_BOOKKEEPING)
    return change.part == "workspace" and inside != change.path and is_routine and not inside.startswith("objects/info")


def write_patch(
    backend: Backend, name: str, label: str, *, everything: bool, raw: bool, exact: bool, agents_only: bool
) -> Written:
    """Unless it must be `exact`, it is made safe for a terminal. `agents_only` leaves out what the operator pushed."""
    trees = backend.snapshots.workspaces(name, label)
    if trees is None:
        raise KeylessError(f"The workspace of {name} is no clone. Its files are in its source, so use git there.")
    sandbox, source = backend.settings.find(name).sandbox, backend.work(name).origin().source
    target, changes = checkout.of_clone(backend, name, trees[0], remark), compare(*trees, "workspace")
    # A workspace that is only a part of a repository has other paths than that repository's commits.
    pushed = pushes.noted(backend.work(name)) if agents_only and not target.prefix else []
    baseline = ((pushed and backend.snapshots.workspaces(name, BASELINE)) or trees)[0]
    with tempfile.TemporaryFile() as whole:
        with progress.step("Making the patch"), merged.since(baseline, *trees, pushed, raw=raw) as own:
            exclude = sandbox.workspace.exclude
            made = selection.select(
                *trees, changes, target, everything=everything, raw=raw, exclude=exclude, merged=own
            )
            count = patch.write(made, sandbox.secrets, whole)
        whole.seek(0)
        sys.stdout.flush()
        if exact:
            shutil.copyfileobj(whole, sys.stdout.buffer)
        else:
            for line in io.TextIOWrapper(whole, "utf-8", "surrogateescape", newline="\n"):
                sys.stdout.write(printable(line, keep="\n\t\\"))
    _remark_on_refusals(target)
    for note in made.notes:
        remark(note)
    if count and made.prefix:
        remark(f"The paths begin with {made.prefix!a}. Apply the patch in that directory, or at the repository's top.")
    elif count and not raw and _is_gone(target):
        remark(f"{source!a} is gone. If it lay below a repository's top, give `git apply` that path with --directory.")
    for path, reason in sorted(made.left_out.items()):
        remark(f"left out {path[:200]!a}: {reason}")
    return Written(count, len(made.left_out))
