"""Make and delete one copy, by the same plan as a run of the playbook. Each can be run again from any point."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace

from ..._base import background, files
from ..._base.changes import Run
from ..._base.errors import KeylessError
from ..._base.locks import copy_lock, forget_locks, sandbox_lock
from ..._gate import brake, log_expiry, register
from ..._gate.register import Copy
from ..._model.host import Host
from ..._model.sandbox import Sandbox
from .. import first_start, last_verify, preparation, readying, resets, sources, templates
from ..backend import Backend, Warn
from ..launch import may_run
from ..lifecycle import ONE_RUN_AT_A_TIME, Lifecycle
from ..live import control, marks
from ..own_files import OwnFiles
from ..plan import Action, Fit, Presence, plan
from . import places


class Deleted(KeylessError):
    """Another command can clear an unfinished copy away just as its own comes back to it."""


def of_directory(name: str, template: str, directory: str, reader: int) -> Copy:
    return Copy(name, template, source=directory, reader=reader)


def of_baseline(backend: Backend, name: str, origin: str, cap: float | None = None) -> Copy:
    """`origin` is a template, or a copy of one."""
    sandbox, parent = backend.settings.find(origin).sandbox, register.load(origin)
    if notice := register.obstacle(origin) or preparation.unfinished_notice(sandbox):
        raise KeylessError(notice)
    reader, setup = parent.reader if parent else None, preparation.load(origin).setup
    copy = Copy(name, register.template_of(origin), origin, sandbox.workspace.src, reader, cap, setup)
    return replace(copy, is_bare=bool(parent and parent.is_bare))


def make(backend: Backend, name: str, warn: Warn) -> list[str]:
    """One that `places.claim` has entered. Returns what has failed inside it, such as its setup.

    If it cannot be made, it is deleted. Only `templates.Changing` leaves the claim, for another try.
    """
    run = Run(False, warn)
    with copy_lock(name):
        if _claimed(name).stage == "making":
            with files.locked(ONE_RUN_AT_A_TIME):
                _make(backend, _claimed(name), run)
    return _OfOneCopy(backend, templates.load().host, run, _claimed(name)).make_ready()


def _claimed(name: str) -> Copy:
    copy = register.load(name)
    if copy is None or copy.stage == "removing":
        raise Deleted(f"{name} has been deleted.")
    return copy


def _make(backend: Backend, copy: Copy, run: Run) -> None:
    stored = templates.load()
    try:
        template = stored.template(copy.template)
        brake.require_off(template.name, template.state)
        _sweep(backend, stored.host, run)
        # The claim could see neither a run of the playbook that was under way, nor one that came after it.
        siblings = (each for each in register.every() if each.template == template.name)
        places.require_place(template, [each.name for each in siblings if each.stage == "made"])
        if not copy.has_begun and copy.name in (*stored.host.names, *backend.with_files()):
            raise KeylessError(places.name_is_taken(copy.name))
        with sandbox_lock(copy.origin or copy.name):
            # Its origin may have had another source or setup when it was claimed.
            origin = of_baseline(backend, copy.name, copy.origin) if copy.origin else copy
            _OfOneCopy(backend, stored.host, run, replace(copy, source=origin.source, setup=origin.setup)).make()
    except templates.Changing:
        register.renew_claim(copy.name)
        raise
    except (KeylessError, OSError, KeyboardInterrupt):
        if (left := _claimed(copy.name)).stage == "making":
            _clear_away(backend, stored.host, run, left)
        raise


def remove(backend: Backend, name: str, warn: Warn, confirm: Callable[[], None] = lambda: None) -> None:
    """With all its work. `confirm` is called once nothing runs in it, and can refuse with a KeylessError."""
    if not register.has(name):
        return
    with copy_lock(name), files.locked(ONE_RUN_AT_A_TIME):
        try:
            copy = register.load(name)
        except KeylessError:
            copy = Copy(name, register.template_of(name), stage="removing")
        if copy:
            _OfOneCopy(backend, templates.load().host, Run(False, warn), copy).delete(confirm)


def sweep(backend: Backend, host: Host, run: Run) -> None:
    """Delete what killed commands have left. None of it is anyone's work."""
    if any(map(register.is_abandoned, register.every())):
        with files.locked(ONE_RUN_AT_A_TIME, unless=run.check_mode):
            _sweep(backend, host, run)


def _sweep(backend: Backend, host: Host, run: Run) -> None:
    for copy in filter(register.is_abandoned, register.every()):
        if run.does(f"{copy.name}: delete what an interrupted command left of this copy"):
            _clear_away(backend, host, run, copy)


def _clear_away(backend: Backend, host: Host, run: Run, copy: Copy) -> None:
    try:
        _OfOneCopy(backend, host, run, copy).delete(lambda: None)
    except (KeylessError, OSError) as error:
        run.warn(f"The unfinished copy {copy.name} could not be deleted: {error}")


class _OfOneCopy(Lifecycle):
    def __init__(self, backend: Backend, host: Host, run: Run, copy: Copy) -> None:
        self._copy = copy
        super().__init__(backend, host, run)

    def _copies(self) -> tuple[Copy, ...]:
        return tuple(self._copy if each.name == self._copy.name else each for each in register.every())

    @contextlib.contextmanager
    def _holding(self) -> Iterator[None]:
        with self._locks.holding([self._copy.name]), self._site.locked():
            yield

    def make(self) -> None:
        """The caller holds the lock of its origin."""
        name, was_begun = self._copy.name, self._copy.has_begun
        register.save(replace(self._copy, has_begun=True))
        self._copy = replace(self._copy, stage="made", has_begun=True)
        self._catch_up()
        sandbox = self._declared[name]
        with self._holding():
            if was_begun:
                self._clear()
            with self._admitted():
                found = sources.survey([sandbox])
                seen = self._observe(name, {name: Presence()}, found, needs_source=not self._takes_baseline)
                self._carry_out(plan([sandbox], {name: seen}, (), self._backend.lives_on), found)
            if self.problems:
                raise KeylessError(self.problems[name])
            self._inherit_preparation(sandbox)
            register.save(self._copy)

    def _admitted(self) -> contextlib.AbstractContextManager[None]:
        def admit(warn: Warn) -> None:
            self._backend.provisioner(self._host, Run(False, warn)).admit_copies()

        if not self._site.admits_first:
            return background.meanwhile(admit, self._run.warn)
        self._site.admit_copies()
        return contextlib.nullcontext()

    def make_ready(self) -> list[str]:
        """It can take long, so it holds only the copy's own lock."""
        self._backend.settings.find(self._copy.name)
        sandbox = self._declared.get(self._copy.name)
        if sandbox is None or not may_run(sandbox):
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

    def delete(self, confirm: Callable[[], None]) -> None:
        name = self._copy.name
        if self._copy.has_begun or self._copy.stage != "making":
            self._delete_files(confirm)
        else:
            register.forget(name)
            # Another command may have opened the gate to it.
            self._catch_up()
            with self._site.locked():
                self._site.admit_copies()
        # A task whose unfinished copy was cleared away makes it again under the same name.
        log_expiry.note_deleted(name, {*self._inventory.names, *(set(register.names()) - {name})})
        register.forget(name)
        if name not in self._inventory.names:
            forget_locks(name)

    def _delete_files(self, confirm: Callable[[], None]) -> None:
        name = self._copy.name
        with sandbox_lock(name):
            self._confirm_at_rest(confirm)
            self._copy = replace(self._copy, stage="removing", has_begun=True)
            self._note_removal()
        # Without the lock, for which its holder may be waiting. Nothing starts in it any more.
        control.remove(self._run, name)
        self._catch_up()
        with self._holding():
            self._clear()
            brake.release(name)
            self._site.admit_copies()
        marks.forget(name)
        self._run.remove(marks.LOGS / name, marks.RUN / name)

    def _confirm_at_rest(self, confirm: Callable[[], None]) -> None:
        name, backend = self._copy.name, self._backend
        was_running = self._copy.stage != "making" and name in backend.settings.names() and backend.usage(name).running
        if was_running:
            backend.halt(name)
        try:
            confirm()
        except KeylessError:
            if was_running and not brake.is_on(name):
                backend.resume(name)
            raise

    def _note_removal(self) -> None:
        try:
            register.save(self._copy)
        except OSError:
            # On a full disk, which is when a copy most needs deleting, its files have to go first.
            with self._site.locked():
                self._clear()
            register.save(self._copy)

    def _clear(self) -> None:
        name = self._copy.name
        if name in self._backend.with_files() or name in self._backend.settings.names():
            for error in self._retire_all([name]):
                raise KeylessError(error)
        self._site.delete(name)
        resets.forget(name)
        preparation.forget(name)
        last_verify.forget(name)

    @property
    def _takes_baseline(self) -> bool:
        return self._copy.origin is not None and (self._site.shares_setup or not self._copy.setup)

    def _furnish(self, action: Action, sandbox: Sandbox, fit: Fit, found: sources.Survey) -> None:
        origin = self._copy.origin
        if action != Action.CLONE or origin is None or not self._takes_baseline:
            super()._furnish(action, sandbox, fit, found)
            return
        resets.require_finished(origin)
        theirs, ours = self._backend.work(origin), self._backend.work(sandbox.name)
        # Its home may hold seeds and files of `home`, which are not the agent's work.
        ours.save(replace(theirs.origin(), fingerprint=""))
        OwnFiles(ours).inherit(OwnFiles(theirs))
        self._site.clone_baseline(sandbox, origin, fit.launch.owner)

    def _inherit_preparation(self, sandbox: Sandbox) -> None:
        preparation.note(sandbox.name, checked=preparation.load(self._copy.template).checked)
        if self._takes_baseline and sandbox.setup:
            first_start.note_setup(self._backend, sandbox)
