"""The changes that a review counts, and does not list: what git ignores, and the caches in the home.

The agent can write rules for git too. So only those that the clone began with make a file mere clutter.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..._base import trees
from ..backend import Change
from . import git_state, ignoring
from .checkout import Checkout
from .git_state import Repositories

_CACHES = (
    *(".cache/", "Library/Caches/", ".npm/", ".yarn/berry/cache/", ".local/share/pnpm/store/", "Library/pnpm/store/"),
    *("go/pkg/", ".cargo/registry/", ".gradle/caches/", ".m2/repository/"),
)
# A new directory with no more files than this is listed in full.
_FEW = 10


class Clutter(NamedTuple):
    #: Each change, and the directory that stands for it, or its own path.
    ignored: dict[Change, str]
    #: In a new directory, and ignored only by a rule that the clone did not begin with.
    newly_ignored: dict[Change, str]
    cached: dict[Change, str]


def in_home(changes: Sequence[Change]) -> dict[Change, str]:
    own = (each for each in changes if each.part == "home")
    return {each: cache for each in own for cache in _CACHES if f"{each.path}/".startswith(cache)}


def among(changes: Sequence[Change], baseline: Path, before: Path, now: Path, checkout: Checkout) -> Clutter:
    sides = began, _saved, live = [Repositories(top) for top in (baseline, before, now)]
    # A rule such as `*` or `config` does not reach git's own files.
    own = [each for each in changes if each.part == "workspace" and ".git" not in each.path.split("/")]
    asked = {each: each.path + ("/" if each.type.startswith("directory") else "") for each in own}
    directories = sorted(f"{path}/" for path in git_state.directories_above(asked.values()) if path)
    by_old_rules, by_new_rules = (
        ignoring.covered(side, checkout, [*asked.values(), *directories]) for side in (began, live)
    )
    covered = [each for each in own if asked[each] in by_new_rules]
    tracked, unreadable = ignoring.tracked(sides, checkout, {each.path for each in covered})
    ignored, groups = {}, defaultdict(list)
    fresh = {path for path in directories if not _exists(before, path)}
    for change in (each for each in covered if each.path not in tracked and not unreadable):
        path = asked[change]
        steps = [f"{each}/" for each in sorted(git_state.directories_above([path])) if each]
        if path in by_old_rules:
            place = next((step for step in steps if step in by_old_rules), path)
            # New rules are worth a line, unless all around them is ignored already.
            if place != path or not f"/{path}".endswith("/.gitignore"):
                ignored[change] = place
        elif new := [step for step in steps if step in fresh]:
            groups[next((step for step in new if step in by_new_rules), new[0])].append(change)
    newly = {change: place for place, group in groups.items() if len(group) > _FEW for change in group}
    return Clutter(ignored, newly, in_home(changes))


def _exists(top: Path, directory: str) -> bool:
    with trees.unless_gone(), trees.opened(top, directory.split("/")[:-1]):
        return True
    return False
