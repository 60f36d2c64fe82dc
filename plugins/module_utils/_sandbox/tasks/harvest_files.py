"""What the agent left uncommitted: the files of the branch's last commit.

The baseline may differ from its own commit, by the operator's unfinished work, by what `setup` made and by what the
clone was not given. None of that is the agent's.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._base import trees
from ..._base.errors import KeylessError
from ..._model.exclusions import excluded_by
from ..review import ignoring
from ..review.checkout import Checkout
from ..review.compare import TOO_DEEP, compare
from ..review.git_state import SUBMODULE, GitDirectory, Repositories, directories_above
from ..review.own_history import Entry, Files, differing
from ..review.scratch_git import Repository
from .harvest_forms import Forms
from .harvest_remarks import Remarks

_NOT_ONLY_THE_AGENTS = "these also hold what was uncommitted before the task began"
_IN_A_SUBMODULE = "these submodules have changes of their own"
_NESTED_HISTORY = re.compile(r"(?s)(.+?)/\.git(?:$|/(?:objects|refs)/)")
_SUBMODULE_HISTORY = re.compile(r"(?s)\.git/modules/(.+?)/objects/")


@dataclass(frozen=True)
class Side:
    """The workspace, as it began or as it is."""

    top: Path
    git: GitDirectory

    @classmethod
    def at(cls, top: Path) -> Side:
        # Without its HEAD, a repository may still have branches.
        return cls(top, Repositories(top).at("") or GitDirectory(top, ".git"))

    def ignores(self, checkout: Checkout, paths: Iterable[str]) -> set[str]:
        return ignoring.covered(Repositories(self.top), checkout, sorted(paths), self.git.read("info/exclude"))


def at_the_start(repository: Repository, began: Side, checkout: Checkout) -> Files:
    """For a workspace that had no commit."""
    paths = {node.path for node in trees.walk(began.top, lambda node: node.name == ".git") if not node.is_directory}
    paths -= began.ignores(checkout, paths) - checkout.tracked_from_above
    return Forms(repository, began.top, began.git, paths, {}).entries


@dataclass
class Leftovers:
    repository: Repository
    began: Side
    now: Side
    checkout: Checkout
    exclude: Sequence[str]
    remarks: Remarks

    def on_top_of(self, head: Files, base: Files) -> tuple[Files, dict[str, str]]:
        """All the files of the last commit, and the workspace's files for Git LFS by their hashes."""
        changes = compare(self.began.top, self.now.top, "workspace")
        own = [each for each in changes if ".git" not in each.path.split("/") and each.type != "directory"]
        self._account_for_repositories([each.path for each in changes if each.change != "removed"])
        changed, staged = {each.path for each in own}, self._staged(head)
        paths = self._wanted(changed | staged | differing(base, head), changed, head)
        deep = {each.path for each in own if each.type == TOO_DEEP and each.change != "removed"}
        self.remarks.unsaved.name("these directories lie too deep", paths & deep)
        # A Mac would still find a file under the spelling that it had before.
        gone = {each.path for each in own} - {each.path for each in own if each.change != "removed"}
        old = Forms(self.repository, self.began.top, self.began.git, paths, base)
        new = Forms(self.repository, self.now.top, self.now.git, paths - gone, head)
        for path in changed & new.unfit.keys():
            self.remarks.unsaved.name(new.unfit[path], [path])
        chosen = {
            path: self._choose(path, base.get(path), head.get(path), old.entries.get(path), new.entries.get(path))
            if path not in old.unfit
            else new.entries.get(path)
            for path in sorted(paths - new.unfit.keys())
        }
        # A staged version that was edited further is only a step on the way.
        lost = (path for path in staged if new.entries.get(path) == head.get(path))
        self.remarks.unsaved.name("these have a version that is only staged", lost)
        untouched = {path: entry for path, entry in head.items() if path not in chosen}
        return {**untouched, **{path: entry for path, entry in chosen.items() if entry}}, new.large

    def _wanted(self, paths: set[str], changed: set[str], head: Files) -> set[str]:
        """Without those that git ignores, or that belong to a submodule."""
        submodules = {path for path, entry in head.items() if entry.mode == SUBMODULE}
        inner = {path: tops for path in paths if submodules and (tops := submodules & directories_above([path]))}
        tracked = {*head, *(self.now.git.index or ()), *self.checkout.tracked_from_above}
        for top in set().union(*inner.values()):
            git = Repositories(self.now.top).at(top)
            tracked.update(f"{top}/{path}" for path in (git and git.index) or ())
        ignored = self.now.ignores(self.checkout, paths - tracked)
        hidden = (ignored & changed) - self.began.ignores(self.checkout, ignored & changed)
        self.remarks.notes.name("a new rule has git ignore these, so they were left out", hidden)
        for path in (inner.keys() & changed) - ignored:
            self.remarks.unsaved.name(_IN_A_SUBMODULE, inner[path])
        return paths - ignored - inner.keys() - (submodules - changed)

    def _choose(
        self, path: str, base: Entry | None, head: Entry | None, began: Entry | None, now: Entry | None
    ) -> Entry | None:
        if began is None and excluded_by(path, self.exclude):
            if now is None:
                # The agent never saw it, whatever its commits say.
                return head or base
            if now != head and (base or path not in (self.now.git.index or ())):
                self.remarks.unsaved.name("workspace.exclude names these", [path])
                return head
        if began == base or (base and base.mode == SUBMODULE):
            return now
        if head == base and now in (began, base):
            return head
        if began is None and now is None and head:
            # As in a sparse checkout.
            return head
        if head == base and head and began and now and (merged := self._only_the_agents(head, began, now)):
            self.remarks.notes.name("these lack what was uncommitted in them before the task began", [path])
            return merged
        if now or began is None:
            self.remarks.cautions.name(_NOT_ONLY_THE_AGENTS, [path])
        return now

    def _only_the_agents(self, head: Entry, began: Entry, now: Entry) -> Entry | None:
        """None if its changes cannot be told from the earlier ones."""
        sides = {"head": head, "began": began, "now": now}
        if any(not entry.mode.startswith("100") for entry in sides.values()):
            return None
        mode = head.mode if now.mode == began.mode else now.mode
        if began.held in (head.held, now.held):
            return Entry(mode, now.held if began.held == head.held else head.held)
        run = self.repository.run
        # It refuses a binary file.
        with contextlib.suppress(KeylessError):
            for name, entry in sides.items():
                self.repository.put(name, [run(["cat-file", "blob", entry.held])])
            ours, theirs = (run(["merge-file", "--stdout", winner, *sides]) for winner in ("--ours", "--theirs"))
            if ours == theirs:
                return Entry(mode, run(["hash-object", "-w", "--no-filters", "--stdin"], [ours]).decode().strip())
        return None

    def _account_for_repositories(self, written: Sequence[str]) -> None:
        nested = {f"{found[1]}/" for found in map(_NESTED_HISTORY.match, written) if found}
        nested = {top for top in nested if ".git" not in top.split("/")}
        nested -= self.now.ignores(self.checkout, nested)
        self.remarks.unsaved.name("these are repositories with a history of their own", (top[:-1] for top in nested))
        self.remarks.unsaved.name(_IN_A_SUBMODULE, (one[1] for one in map(_SUBMODULE_HISTORY.match, written) if one))
        hooks = (path for path in written if path.startswith(".git/hooks/") and not path.endswith(".sample"))
        self.remarks.notes.name("no commit can hold these hooks, so they were left out", hooks)

    def _staged(self, head: Files) -> set[str]:
        before, index = self.began.git.index or {}, self.now.git.index or {}
        return {path for path, entry in index.items() if entry not in (before.get(path), head.get(path))}
