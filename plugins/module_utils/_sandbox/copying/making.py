"""Make and delete one copy, by the same plan as a run of the playbook. Each can be run again from any point."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from ..._base import files
from ..._base.changes import Run
from ..._base.errors import KeylessError
from ..._base.locks import sandbox_lock
from ..._gate import brake, register
from ..._gate.register import Copy
from ..._model.sandbox import Sandbox
from .. import first_start, preparation, readying, resets, sources, templates
from ..backend import Backend, Warn
from ..launch import may_run
from ..lifecycle import ONE_RUN_AT_A_TIME, Lifecycle
from ..live import control, marks
from ..own_files import OwnFiles
from ..plan import Action, Fit, Presence, plan


def of_directory(name: str, template: str, directory: str, reader: int) -> Copy:
    return Copy(name, template, source=directory, reader=reader)


def of_baseline(backend: Backend, name: str, origin: str, cap: float | None = None) -> Copy:
    """`origin` is a template, or a copy of one."""
    sandbox, parent = backend.settings.find(origin).sandbox, register.load(origin)
    if notice := preparation.unfinished_notice(sandbox):
        raise KeylessError(notice)
    reader, setup = parent.reader if parent else None, preparation.load(origin).setup
    return Copy(name, register.template_of(origin), origin, sandbox.workspace.src, reader, cap, setup)


def make(backend: Backend, name: str, warn: Warn) -> list[str]:
    """One that `places.claim` has entered. Returns what has failed inside it, such as its setup."""
    run = Run(False, warn)
    with files.locked(ONE_RUN_AT_A_TIME):
        copy, stored = register.load(name), templates.load()
        if copy is None or copy.stage == "removing":
            raise KeylessError(f"{name} has been deleted.")
        template = stored.template(copy.template)
        brake.require_off(template.name, template.state)
        lifecycle = _OfOneCopy(backend, stored, run, copy)
        lifecycle.make()
    return lifecycle.make_ready()


def remove(backend: Backend, name: str, warn: Warn) -> None:
    """With all its work."""
    run = Run(False, warn)
    with files.locked(ONE_RUN_AT_A_TIME):
        if copy := register.load(name):
            copy = replace(copy, stage="removing")
            register.save(copy)
            control.remove(run, name)
            _OfOneCopy(backend, templates.load(), run, copy).delete()
            marks.forget(name)
            run.remove(marks.LOGS / name, marks.RUN / name)
            register.forget(name)


class _OfOneCopy(Lifecycle):
    def __init__(self, backend: Backend, stored: templates.Stored, run: Run, copy: Copy) -> None:
        self._copy = copy
        super().__init__(backend, stored.host, run)

    def _copies(self) -> tuple[Copy, ...]:
        mine = replace(self._copy, stage="made") if self._copy.stage == "making" else self._copy
        return tuple(mine if each.name == mine.name else each for each in register.every())

    @contextlib.contextmanager
    def _holding(self, *names: str | None) -> Iterator[None]:
        with self._locks.holding(filter(None, names)), self._site.locked():
            yield

    def make(self) -> None:
        copy, sandbox = self._copy, self._declared[self._copy.name]
        if copy.stage == "made":
            return
        with self._holding(copy.name, copy.origin):
            # What an interrupted attempt has left is no one's work.
            self._clear()
            self._site.admit_copies()
            found = sources.survey([sandbox])
            seen = self._observe(copy.name, {copy.name: Presence()}, found, needs_source=not self._takes_baseline)
            self._carry_out(plan([sandbox], {copy.name: seen}, (), self._backend.lives_on), found)
            if self.problems:
                raise KeylessError(self.problems[copy.name])
            self._inherit_preparation(sandbox)
            register.save(replace(copy, stage="made"))

    def make_ready(self) -> list[str]:
        """It can take long, so it holds only the copy's own lock."""
        sandbox = self._declared[self._copy.name]
        if not may_run(sandbox):
            return []
        try:
            with sandbox_lock(sandbox.name):
                if preparation.setup_is_unfinished(sandbox):
                    readying.set_up(self._backend, self._host, self._run, sandbox)
        except (KeylessError, OSError) as error:
            return [str(error)]
        if not marks.needs_service(sandbox, self._backend.lives_on):
            return []
        control.ensure(self._run, sandbox)
        answer = control.settled([sandbox.name])[sandbox.name]
        return [*answer["problems"], *control.failing_services(sandbox.name, answer)]

    def delete(self) -> None:
        with self._holding(self._copy.name):
            self._clear()
            brake.release(self._copy.name)
            self._site.admit_copies()

    def _clear(self) -> None:
        name = self._copy.name
        if name in self._backend.with_files() or name in self._backend.settings.names():
            for error in self._retire_all([name]):
                raise KeylessError(error)
        self._site.delete(name)
        resets.forget(name)
        preparation.forget(name)

    @property
    def _takes_baseline(self) -> bool:
        return self._copy.origin is not None and (self._site.shares_setup or not self._copy.setup)

    def _furnish(self, action: Action, sandbox: Sandbox, fit: Fit, found: sources.Survey) -> None:
        origin = self._copy.origin
        if action != Action.CLONE or origin is None or not self._takes_baseline:
            super()._furnish(action, sandbox, fit, found)
            return
        self._backend.settings.find(origin)
        resets.require_finished(origin)
        if preparation.load(origin).setup != self._copy.setup:
            raise templates.Changing(f"The setup of {origin} is changing. Try again when it has run.")
        theirs, ours = self._backend.work(origin), self._backend.work(sandbox.name)
        # Its home may hold seeds and files of `home`, which are not the agent's work.
        ours.save(replace(theirs.origin(), fingerprint=""))
        OwnFiles(ours).inherit(OwnFiles(theirs))
        self._site.clone_baseline(sandbox, origin, fit.launch.owner)

    def _inherit_preparation(self, sandbox: Sandbox) -> None:
        preparation.note(sandbox.name, checked=preparation.load(self._copy.template).checked)
        if self._takes_baseline and sandbox.setup:
            first_start.note_setup(self._backend, sandbox)
