"""What stays closed inside the granted trees: the declared denies and the built-in ones."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

from ..._model import guarded
from . import baseline
from .grants import Grants
from .paths import ReadLink, ancestors, join, no_links, overlaps, resolve, spellings, within
from .policy import Policy
from .syntax import any_case, filters, matching_under

_COMPONENT = "/[^/]+"


@dataclass
class Closed:
    """The paths of one deny rule."""

    trees: set[str] = field(default_factory=set)
    entries: set[str] = field(default_factory=set)  # one name each, without what lies below it
    patterns: dict[str, set[str]] = field(default_factory=dict)  # regexes, by the tree in which they hold

    def add_pattern(self, root: str, regex: str) -> None:
        self.patterns.setdefault(root, set()).add(regex)

    def filters(self) -> list[str]:
        patterns = [item for root in sorted(self.patterns) for item in matching_under(root, self.patterns[root])]
        return [*filters("subpath", self.trees), *filters("literal", self.entries), *patterns]


class Protections:
    def __init__(self, policy: Policy, grants: Grants, read_link: ReadLink) -> None:
        self.hidden = Closed()  # no access at all
        self.read_only = Closed()
        self.pinned = Closed()  # cannot be made, moved or removed: a rule follows the name, not the file
        self._grants = grants
        self._read_link = read_link
        self._lifted = {*policy.unprotect, *(baseline.KEYCHAINS if "keychain" in policy.allow else ())}

        self._pin({*grants.readable, *grants.sockets})
        for closed, declared in ((self.hidden, policy.deny_read), (self.read_only, policy.deny_write)):
            for path in declared:
                self._close(closed, self._names_of(path))
        self._protect_system()
        for home in grants.homes:
            self._protect_names(self.hidden, home, baseline.HOME_SECRETS)
            self._protect_names(self.read_only, home, baseline.HOME_RUN_LATER)
        if within("/Users", grants.readable):
            self._protect_every_home()
        for project in grants.projects:
            self._protect_names(self.read_only, project, guarded.IN_PROJECT)
            if baseline.GIT not in self._lifted:
                self._protect_git(project)

    def _names_of(self, path: str) -> set[str]:
        """The path as declared and as resolved. The links between the two are pinned."""
        found = resolve(path, self._read_link)
        self._pin(spellings(found.links))
        last_links = [link for link in found.links if resolve(link, self._read_link).real == found.real]
        return spellings([resolve(path, no_links).real, found.real, *last_links])

    def _pin(self, paths: set[str]) -> None:
        self.pinned.entries |= {path for path in paths | ancestors(paths) if within(path, self._grants.writable)}

    def _close(self, closed: Closed, trees: set[str]) -> None:
        closed.trees |= trees
        self._pin(ancestors(trees))

    def _is_exposed(self, closed: Closed, path: str) -> bool:
        """A built-in rule is written only where a grant would otherwise reach."""
        if closed is self.hidden:
            return overlaps(path, [*self._grants.readable, *baseline.READ_TREES])
        return overlaps(path, self._grants.writable)

    def _protect(self, closed: Closed, path: str) -> None:
        names = {path}
        # Another account's directories, and those under macOS privacy control, cannot be searched for links.
        with contextlib.suppress(PermissionError):
            names = self._names_of(path)
        self._close(closed, {name for name in names if self._is_exposed(closed, name)})

    def _kept(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name not in self._lifted]

    def _protect_system(self) -> None:
        for path in self._kept(baseline.SYSTEM_SECRETS):
            self._protect(self.hidden, path)
        for path in self._kept(baseline.SYSTEM_RUN_LATER):
            self._protect(self.read_only, path)

    def _protect_names(self, closed: Closed, root: str, names: Iterable[str]) -> None:
        for name in self._kept(names):
            self._protect(closed, join(root, name))
            if self._is_exposed(closed, join(root, name)):
                self._protect_any_case(closed, root, root.rstrip("/").count("/"), name)

    def _protect_any_case(self, closed: Closed, root: str, depth: int, name: str) -> None:
        # Counting components keeps the user's text out of the regex.
        prefix = "^" + _COMPONENT * depth
        closed.add_pattern(root, f"{prefix}{any_case('/' + name)}(/.*)?$")
        if overlaps(root, self._grants.writable):
            for directory in ancestors(["/" + name]) - {"/"}:
                self.pinned.add_pattern(root, f"{prefix}{any_case(directory)}$")

    def _protect_every_home(self) -> None:
        for name in self._kept(baseline.HOME_SECRETS):
            self._protect_any_case(self.hidden, "/Users", 2, name)
        if within("/Users", self._grants.writable):
            self._pin({"/Users"})
            self.pinned.add_pattern("/Users", f"^{_COMPONENT * 2}$")
            for name in self._kept(baseline.HOME_RUN_LATER):
                self._protect_any_case(self.read_only, "/Users", 2, name)

    def _protect_git(self, project: str) -> None:
        """At any depth, because git also runs the configuration of nested repositories and submodules."""
        git = any_case(f"/{baseline.GIT}")
        nested = f"({any_case('/modules')}/.+|{any_case('/worktrees')}{_COMPONENT})?"
        self.read_only.add_pattern(project, f"^.*{git}$")
        self.read_only.entries.add(join(project, baseline.GIT))
        for name in guarded.IN_GIT:
            self.read_only.add_pattern(project, f"^.*{git}{nested}{any_case('/' + name)}(/.*)?$")
            self._protect(self.read_only, join(project, f"{baseline.GIT}/{name}"))
        for directory in ("/modules", "/worktrees"):
            self.pinned.add_pattern(project, f"^.*{git}{any_case(directory)}({_COMPONENT})?$")
