"""What one run over a host's sandboxes knows so far."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..._base.changes import Run
from ..._base.errors import KeylessError
from ..._systems.bastille import host as hosts
from ..._systems.bastille import jails, lifecycle, report
from ..._systems.bastille.host import Host
from ..._systems.bastille.spec import Jail
from .links import OWNER

Sandbox = Mapping[str, Any]


@dataclass
class Pass:
    """One run over all sandboxes. A problem with one of them stops that one alone."""

    sandboxes: Sequence[Sandbox]
    secrets: Mapping[str, Mapping[str, str]]
    settings: Mapping[str, Any]
    run: Run
    host: Host
    problems: dict[str, str] = field(default_factory=dict)
    _seen_changes: int = 0

    @contextlib.contextmanager
    def about(self, name: str) -> Iterator[None]:
        try:
            yield
        except (KeylessError, OSError) as error:
            message = str(error)
            self.problems[name] = message if message.startswith("sandbox ") else f"sandbox {name!r}: {message}"

    def healthy(self) -> list[Sandbox]:
        return [one for one in self.sandboxes if one["state"] != "absent" and one["name"] not in self.problems]

    def look_again(self) -> None:
        if len(self.run.changes) > self._seen_changes and not self.run.check_mode:
            self.host, self._seen_changes = hosts.observe(self.host.config), len(self.run.changes)

    @contextlib.contextmanager
    def only_files(self) -> Iterator[None]:
        """For changes that no jail's plan depends on. They need no new look at the host, unless a jail was stopped."""
        self.look_again()
        running = self.host.running
        yield
        if self.host.running == running:
            self._seen_changes = len(self.run.changes)

    def is_ours(self, name: str) -> bool:
        return name in self.host.jails and self.host.jails[name].owner == OWNER

    def stop(self, name: str, why: str) -> None:
        if name in self.host.running and self.is_ours(name) and self.run.does(f"{name}: stop, {why}"):
            lifecycle.stop(name, self.host.config, graceful=False)
            self.host = replace(self.host, running={k: v for k, v in self.host.running.items() if k != name})

    def apply(self, wanted: Sequence[Jail]) -> None:
        if not wanted:
            return
        self.look_again()
        try:
            outcome = jails.converge(wanted, dry_run=self.run.check_mode, seen=self.host)
        except KeylessError:
            # It may have got part of the way.
            self._seen_changes = -1
            raise
        for each in (each for each in outcome.plans if each.steps):
            self.run.does(f"{each.wanted.name}: {', '.join(each.steps)}")
            self.run.diffs += report.diffs(each, outcome.before)
        if not self.run.check_mode:
            self.host, self._seen_changes = outcome.after, len(self.run.changes)

    def apply_each(self, wanted: Sequence[Jail]) -> None:
        try:
            self.apply(wanted)
        except KeylessError:
            # One by one, to learn whose problem it is.
            for jail in wanted:
                with self.about(jail.name):
                    self.apply([jail])
