"""A workstation during a run of the playbook. Linux and a Mac differ in what a sandbox's settings are."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from ..._base import files
from ..._base.changes import Run
from ..._base.commands import SYSTEM_PYTHON
from ..._base.errors import KeylessError
from ..._gate import converge
from ..._model.host import Host
from ..._model.sandbox import Sandbox
from ..._sandbox import installation, sources
from ..._sandbox.launch import Launch, names_in
from ..._sandbox.plan import Fit, Plan, Presence
from ..._sandbox.sources import Survey
from ..._systems import accounts, openssh, software
from . import disks, sessions, snapshots, store, work


def _account(name: str) -> str:
    return f"sandbox-{name}"


def _with_accounts() -> list[str]:
    return [name.removeprefix(_account("")) for name in accounts.ours() if name.startswith(_account(""))]


class WorkstationProvisioner:
    tightens: Collection[str] = ()
    shares_setup = True
    admits_first = False

    def __init__(self, host: Host, run: Run) -> None:
        self.host, self.run = host, run

    def settings(self, sandbox: Sandbox, found: Survey, owner: tuple[int, int]) -> Fit:
        raise NotImplementedError

    def presence(self) -> Mapping[str, Presence]:
        stored, found = {*names_in(store.WORK), *_with_accounts()}, {}
        for name in {*stored, *names_in(sessions.DIRECTORY)}:
            # One image that cannot be mounted must not stop the others. `fit` and `unsaved` report it.
            with contextlib.suppress(KeylessError):
                disks.attach(name)
            is_running = bool(sessions.running(name))
            found[name] = Presence(name in stored, is_running, is_running, store.workspace(name).exists())
        return found

    def withdraws(self, sandbox: Sandbox, found: Survey) -> bool:
        before = store.SETTINGS.load(sandbox.name)
        held = [
            (bind.source, "rw" if bind.writable else "ro") for bind in (before.binds if before else ()) if bind.shared
        ]
        return not found.still_shares(sandbox, held)

    def fit(self, sandbox: Sandbox, found: Survey) -> Fit:
        name, owner = sandbox.name, sources.borrowed_owner(sandbox, found)
        disks.attach(name)
        if owner is None and (account := accounts.find(_account(name))):
            owner = account.pw_uid, account.pw_gid
        fit, before = self.settings(sandbox, found, owner or (-1, -1)), store.SETTINGS.load(name)
        return replace(
            fit,
            is_created=owner is not None and store.home(name).exists(),
            needs_halt=fit.needs_halt or before is None or before.owner != owner,
            needs_disk=not disks.is_as_declared(name, sandbox.limits.disk),
            misowned=files.misowned([store.home(name), store.workspace(name)], fit.launch.owner),
        )

    def unsaved(self, name: str) -> list[str]:
        disks.attach(name)
        return ["snapshots"] if snapshots.has_any(name) else []

    def has_snapshots_of_clone(self, name: str) -> bool:
        return snapshots.has_any(name)

    def tighten(self, sandboxes: Sequence[Sandbox]) -> Collection[str]:
        return ()

    def install_software(self) -> None:
        names, projects = self.host.packages, self.host.npm_projects
        environments = {**software.NODE, **openssh.ENVIRONMENTS}
        conda = {part.title: part.conda for each in self.host.kept for part in each.components}
        software.install(
            self.run, packages=names, formulae=names, environments=environments, npm_projects=projects, conda=conda
        )

    def locked(self) -> AbstractContextManager[None]:
        return contextlib.nullcontext()

    def prepare(self, library: Mapping[str, str]) -> None:
        installation.install(library, SYSTEM_PYTHON, self.run)
        # What an interrupted clone of the first release has left.
        self.run.remove(*store.WORK.glob(".clone-*"), *store.WORK.glob(".download-*"), store.WORK / ".replaced")

    def retire(self, name: str) -> None:
        sessions.end(name)
        if (store.WORK / name).exists():
            # On a Mac it was open to the agent's account, whose number may go to another.
            (store.WORK / name).chmod(0o700)

    def delete(self, name: str) -> None:
        if (store.WORK / name).exists():
            disks.detach(name, delete=True)
        snapshots.remove_leftovers(name)
        files.remove(store.WORK / name)
        accounts.remove(_account(name))
        # The launcher of a session that has just been ended may still be clearing up there.
        with contextlib.suppress(OSError):
            files.remove(sessions.DIRECTORY / name)

    def build(self, sandbox: Sandbox) -> None:
        """Its programs are the host's."""

    def create(self, sandbox: Sandbox, found: Survey) -> None:
        owner = sources.borrowed_owner(sandbox, found)
        if owner is None:
            account = accounts.ensure(_account(sandbox.name))
            owner = account.pw_uid, account.pw_gid
        work.make_home(sandbox.name, owner)

    def halt(self, name: str) -> None:
        sessions.end(name)

    def limit_disk(self, sandbox: Sandbox) -> None:
        disks.resize(sandbox.name, sandbox.limits.disk)

    def clone(self, sandbox: Sandbox, source: str | None, owner: tuple[int, int]) -> None:
        work.make_clone(sandbox, source, owner, self.run.warn)

    def clone_baseline(self, sandbox: Sandbox, origin: str, owner: tuple[int, int]) -> None:
        work.clone_baseline(sandbox, origin, owner, self.run.warn)

    def admit_copies(self) -> None:
        converge.reapply(self.run.warn)

    def activate(self, sandbox: Sandbox, found: Survey) -> None:
        """Nothing runs here until the next `keyless run`."""

    def seed(self, launch: Launch, seeds: Mapping[str, str]) -> None:
        work.renew_seeds(launch, seeds)

    def finish(self, planned: Plan) -> None:
        """Nothing is left over."""

    def uninstall(self, planned: Plan, discard: bool) -> None:
        for name in () if discard else names_in(store.WORK):
            if not disks.is_as_declared(name, None) and self.run.does(f"{name}: move its files out of its disk image"):
                self._unpack(name)
        for account in () if discard else map(_account, _with_accounts()):
            if self.run.does(f"remove the account {account}"):
                accounts.remove(account)
        self.run.remove(sessions.DIRECTORY, *([store.WORK] if discard else []))

    def _unpack(self, name: str) -> None:
        """So that the work that stays can be read without the `keyless` command."""
        try:
            disks.resize(name, None)
        except KeylessError as error:
            disks.detach(name)
            self.run.warn(f"{error}\nTo read the files, run `mount -o loop {store.image(name)} /mnt`.")
