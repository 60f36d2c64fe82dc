"""Which changes go into a patch. Each of the others is accounted for, and none that goes in makes `git apply` fail."""

from __future__ import annotations

import contextlib
import os
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ..._base import trees
from ..._model.exclusions import excluded_by
from ..backend import Change
from . import commits, conversions, git_state, ignoring, scratch_git
from .checkout import Checkout, Tree
from .git_state import Repositories
from .merged import Merged

LARGEST_FILE = 512 << 20
_LINKS_FOLLOWED = 32
_GITS_MODES = (0o644, 0o755)


@dataclass
class Selection:
    before: Merged
    now: Path
    changes: list[Change]
    #: What each path in the patch begins with.
    prefix: str = ""
    is_sha256: bool = False
    forms: conversions.Forms = field(default_factory=conversions.Forms)
    #: Work that the patch lacks: its name, and why.
    left_out: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def leave_out(self, reasons: Mapping[Change, str | None]) -> None:
        """Those that have a reason."""
        self.left_out.update({change.path: reason for change, reason in reasons.items() if reason})
        self.changes = [change for change in self.changes if not reasons.get(change)]


def select(
    before: Path,
    now: Path,
    changes: Sequence[Change],
    checkout: Checkout,
    *,
    everything: bool = False,
    raw: bool = False,
    exclude: Sequence[str] = (),
    merged: Merged | None = None,
) -> Selection:
    """`everything` includes what is ignored or excluded. A `raw` patch is for a plain directory, not for `checkout`."""
    merged = merged or Merged(before)
    sides, changes = (Repositories(before), Repositories(now)), merged.rest_of(changes, now)
    owners = {change.path: _repository_of(change.path, sides) for change in changes}
    made = Selection(merged, now, [change for change in changes if owners[change.path] is None], notes=[*merged.notes])
    if not raw:
        made.prefix, made.is_sha256 = checkout.prefix, checkout.common.is_sha256
    if not everything:
        _pass_over_ignored(made, sides, checkout)
        made.leave_out({each: _excluded(each, exclude, made, checkout) for each in made.changes})
    _leave_out_the_unfit(made, checkout)
    if not raw:
        made.forms = conversions.forms(merged, now, made.changes, checkout)
        unfit = {path: f"{reason} --raw takes it." for path, reason in made.forms.unfit.items()}
        made.leave_out({each: unfit.get(each.path) for each in made.changes})
    _leave_out_the_blocked(made, changes, checkout)
    _leave_out_those_behind_a_loop(made)
    _account_for_modes(made)
    _note_links(made)
    _account_for_repositories(made, sides, checkout, {path: top for path, top in owners.items() if top is not None})
    return made


def _repository_of(path: str, sides: Sequence[Repositories]) -> str | None:
    """The top of the repository to whose own data the path belongs."""
    parts = path.split("/")
    if ".git" not in parts:
        return None
    top = "/".join(parts[: parts.index(".git")])
    return top if not top or any(side.at(top) or side.link_in(top) for side in sides) else None


def _pass_over_ignored(made: Selection, sides: Sequence[Repositories], checkout: Checkout) -> None:
    ignored: set[Change] = set()
    for side, is_removed in zip(sides, (True, False)):
        own = (each for each in made.changes if (each.change == "removed") == is_removed)
        asked = {each.path + ("/" if each.type.startswith("directory") else ""): each for each in own}
        ignored.update(asked[path] for path in ignoring.covered(side, checkout, list(asked)))
    tracked, unreadable = ignoring.tracked(sides, checkout, {each.path for each in ignored})
    ignored = {each for each in ignored if each.path not in tracked and each.path not in made.before.tops}
    made.changes = [each for each in made.changes if each not in ignored]
    if ignored:
        first = min(each.path for each in ignored)
        made.notes.append(f"left out, as ignored by git: {len(ignored)}, such as {first[:200]!a}. --all takes them.")
        for directory in sorted(git_state.directories_above(each.path for each in ignored) - {""}):
            if "/worktrees/" in sides[1].link_in(directory):
                made.left_out[directory] = (
                    "git ignores this worktree. Have the agent merge and remove it, or add --all."
                )
        for git in unreadable:
            made.left_out[f"{git}/index"] = "it cannot be read, so tracked files may count as ignored. Add --all."


def _excluded(change: Change, exclude: Sequence[str], made: Selection, checkout: Checkout) -> str | None:
    """The source may have its own, and `git apply` would then refuse the whole patch."""
    if not excluded_by(change.path, exclude):
        return None
    if change.change == "added":
        return "workspace.exclude names it. --all takes it."
    yours = checkout.source and git_state.read(checkout.source, change.path, checkout.reader)
    if yours and yours != git_state.read(made.before.top_for(change.path), change.path):
        return "yours differs from the one that the agent began with. --all takes it."
    return None


def _leave_out_the_unfit(made: Selection, checkout: Checkout) -> None:
    # `git apply` itself removes an empty directory to make room.
    added = {each.path for each in made.changes if each.change == "added" and each.type in ("file", "link")}
    made.changes = [each for each in made.changes if not (each.type == "directory" and each.path in added)]
    made.leave_out({each: _unfit(each, made, checkout) for each in made.changes})
    accepted = _accepted_by_git(made.changes)
    made.leave_out({each: "git refuses this name. Rename it." for each in made.changes if each not in accepted})


def _unfit(change: Change, made: Selection, checkout: Checkout) -> str | None:
    if change.type not in ("file", "link"):
        kind = "an empty directory" if change.type == "directory" else f"a {change.type}"
        return f"a patch cannot {'remove' if change.change == 'removed' else 'hold'} {kind}."
    if not checkout.fits(change.path):
        return "its path is too long for git."
    before = made.before.top_for(change.path)
    tops = {"removed": [before], "added": [made.now]}.get(change.change, [before, made.now])
    is_large = any(_status(top, change.path).st_size > LARGEST_FILE for top in tops)
    return f"it is over {LARGEST_FILE >> 20}M, too large for a patch." if is_large else None


def _status(top: Path, path: str) -> os.stat_result:
    with trees.unless_gone(), trees.parent_of(top, path) as (parent, name):
        return os.lstat(name, dir_fd=parent)
    raise trees.Moving(path)


def _accepted_by_git(changes: Sequence[Change]) -> set[Change]:
    """git judges, as it does on any system. It refuses other spellings of .git, and a link called .gitmodules."""
    strict = ["-c", "core.protectNTFS=true", "-c", "core.protectHFS=true", "-c", "core.ignoreCase=false"]
    accepted = set()
    with scratch_git.repository() as scratch:
        # One side at a time, since a name cannot be both a file and a directory.
        for is_removed in (True, False):
            side = {os.fsencode(each.path): each for each in changes if (each.change == "removed") == is_removed}
            modes = {path: b"120000" if each.type == "link" else b"100644" for path, each in side.items()}
            lines = (b"%s %s\t%s\0" % (mode, b"1" * 40, path) for path, mode in modes.items())
            scratch.run(["read-tree", "--empty"])
            scratch.run([*strict, "update-index", "-z", "--index-info"], lines)
            accepted |= {side[path] for path in scratch.run(["ls-files", "-z"]).split(b"\0") if path}
    return accepted


def _leave_out_the_blocked(made: Selection, changes: Sequence[Change], checkout: Checkout) -> None:
    """git would find out only when it had written half of the patch."""
    chosen = set(made.changes)
    staying = [each for each in changes if each.change == "removed" and each not in chosen]
    files = {each.path for each in staying if each.type != "directory"}
    taken = files | git_state.directories_above(each.path for each in staying)
    reason = "what it replaces is left out, excluded or ignored, and would be in its way."
    added = [each for each in made.changes if each.change == "added"]
    removed = {each.path for each in changes if each.change == "removed"}
    replaced = {each.path for each in added} & (removed | git_state.directories_above(removed))
    taken |= {path for path in replaced if checkout.files_under(path) - removed}
    made.leave_out(
        {one: reason for one in added if one.path in taken or files & git_state.directories_above([one.path])}
    )


def _leave_out_those_behind_a_loop(made: Selection) -> None:
    """git looks for each new file before it removes the link that is in the way, and a loop stops it."""
    above = {each: git_state.directories_above([each.path]) for each in made.changes if each.change == "added"}
    links = {each.path for each in made.changes if (each.change, each.type) == ("removed", "link")}
    loops = {path for path in links & set().union(*above.values()) if _is_loop(made.before.top_for, path)}
    reason = "its directory replaces a link that leads to itself. Delete yours, and copy the files."
    made.leave_out({each: reason for each, directories in above.items() if directories & loops})


def _is_loop(top_for: Tree, path: str) -> bool:
    """Worked out from the links' text, so that the host follows none."""
    for _step in range(_LINKS_FOLLOWED):
        if path.startswith("/") or ".." in path.split("/"):
            return False
        for link in sorted(git_state.directories_above([f"{path}/"]) - {"", "."}):
            with contextlib.suppress(trees.Moving):
                target = posixpath.join(posixpath.dirname(link), trees.read_link(top_for(link), link))
                path = posixpath.normpath(target + path.removeprefix(link))
                break
        else:
            return False
    return True


def _account_for_modes(made: Selection) -> None:
    """Of a file's mode, a patch holds only whether its owner may run it."""
    reset = []
    for path in (each.path for each in made.changes if (each.change, each.type) == ("modified", "file")):
        old, new = (_status(top, path).st_mode & 0o777 for top in (made.before.top_for(path), made.now))
        # Any program that writes a file anew leaves one of git's modes, so that is nobody's work.
        if (old ^ new) & (0o666 if (old ^ new) & 0o100 else 0o777):
            if new in _GITS_MODES:
                reset.append(path)
            else:
                made.left_out[path] = f"a patch cannot hold its new mode, {new:03o}. Set that with chmod."
    if reset:
        made.notes.append(f"a change of mode to 644 or 755 is passed over: {len(reset)}, such as {reset[0]!a}.")


def _note_links(made: Selection) -> None:
    for path in (each.path for each in made.changes if each.type == "link" and each.change != "removed"):
        target = trees.read_link(made.now, path)
        if posixpath.normpath(posixpath.join(posixpath.dirname(path), target)).startswith(("/", "..")):
            made.notes.append(f"the link {path!a} leads out of the workspace, to {target!a}.")


def _account_for_repositories(
    made: Selection, sides: Sequence[Repositories], checkout: Checkout, owners: Mapping[str, str]
) -> None:
    """`owners` has the changed files of git's own, each with the top of its repository."""
    if not owners:
        return
    old, new = sides
    nested = {top for top in owners.values() if top}
    nested -= {top[:-1] for top in ignoring.covered(new, checkout, [f"{top}/" for top in nested])}
    made.left_out.update(commits.left_out(old, new, {"", *nested}, list(owners), made.before))
    for top in sorted(top for top in nested - made.before.pointers.keys() if new.at(top) and not old.at(top)):
        made.notes.append(f"{top!a} is a new repository. The patch has its files, without their history.")
