"""Jails during a run of the playbook. All that are unchanged together take a fixed number of commands."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

from ..._base import files
from ..._base.changes import Run
from ..._base.commands import run as execute
from ..._base.errors import KeylessError
from ..._base.locks import host_lock
from ..._base.ownership import require_owner
from ..._gate import register
from ..._model.host import Host
from ..._model.sandbox import Sandbox
from ..._sandbox import sources
from ..._sandbox.backend import BASELINE
from ..._sandbox.launch import Launch, may_run
from ..._sandbox.plan import Action, Fit, Plan, Presence, Step
from ..._sandbox.sources import Survey
from ..._systems import software
from ..._systems.bastille import config as bastille
from ..._systems.bastille import host as hosts
from ..._systems.bastille import jails, lifecycle, mounts, network, plan, report
from ..._systems.bastille.spec import Jail
from ..._systems.zfs import datasets, snapshots
from . import (
    addresses,
    bootstrap,
    clones,
    firewall,
    guard,
    home,
    image_build,
    images,
    installation,
    launcher,
    links,
    linux,
    memory,
    origins,
    planning,
    store,
)
from .links import OWNER


class JailProvisioner:
    tightens: Collection[str] = (
        *("direct", "ports"),
        *("limits.memory", "limits.processes", "limits.open_files", "limits.disk"),
    )
    shares_setup = True
    admits_first = True

    def __init__(self, declared: Host, config: bastille.Config, run: Run) -> None:
        self._declared, self._config, self._run = declared, config, run
        self._seen: hosts.Host | None = None
        self._failed_builds: dict[str, KeylessError] = {}

    @property
    def _host(self) -> hosts.Host:
        """On a fresh host, a dry run plans for one that has no jails."""
        if self._seen is None:
            self._seen = hosts.observe(self._config) if bastille.is_set_up() else hosts.Host(self._config)
        return self._seen

    @functools.cached_property
    def _next_links(self) -> links.Plan:
        return addresses.planned(self._declared)

    @functools.cached_property
    def _links(self) -> links.Plan:
        """In a dry run, the firewall has not given out the addresses."""
        return self._next_links if self._run.check_mode else links.require()

    @functools.cached_property
    def _images(self) -> dict[str, images.Image]:
        settings = self._declared.jail_settings()
        release = settings.release or bootstrap.default_release()
        return {sandbox.name: images.of(sandbox, release, settings) for sandbox in self._declared.kept}

    def _apply(self, jail: Jail) -> None:
        seen, self._seen = self._host, None
        self._seen = jails.converge([jail], seen=seen).after

    def _ours(self) -> list[str]:
        return [name for name, jail in self._host.jails.items() if jail.owner == OWNER]

    def presence(self) -> Mapping[str, Presence]:
        host = self._host
        half_gone = (name for name in host.unfinished if host.has_remains(name))
        known = (name for name in half_gone if name in self._declared.names or register.load(name))
        found = {name: Presence(exists=True, is_broken=True) for name in known}
        for name in self._ours():
            is_active = bool(self._steps(planning.retired(name)).steps)
            found[name] = Presence(True, name in host.running, is_active, host.dataset(name, "/workspace") is not None)
        return found

    def _steps(self, jail: Jail) -> plan.Plan:
        try:
            return plan.plan(jail, plan.Facts(), self._host)
        except KeylessError:
            # An earlier role may mend it. If not, applying it names the cause.
            return plan.Plan(jail, steps=("configure",))

    def withdraws(self, sandbox: Sandbox, found: Survey) -> bool:
        name, existing = sandbox.name, self._host.jails.get(sandbox.name)
        if existing is None:
            return False
        own = (self._config.directory(name), os.path.realpath(store.CONFIG / name))
        held = mounts.in_fstab(existing.files["fstab"], name, self._config)
        shared = [(each.src, each.mode) for each in held if not any(mounts.is_within(each.src, top) for top in own)]
        with contextlib.suppress(KeylessError):
            # All that move are retired first, so that they can trade addresses.
            was, link = network.observed(existing.latest["jail.conf"]), self._next_links.links[name]
            if was.mode != "none" and (was.mode, was.ip) != (link.mode, link.address):
                return True
        return not found.still_shares(sandbox, shared)

    def tighten(self, sandboxes: Sequence[Sandbox]) -> Collection[str]:
        failed = set()
        try:
            with files.locked(guard.LOCK, unless=self._run.check_mode):
                firewall.narrow_anchors(sandboxes, self._run)
        except (KeylessError, OSError) as error:
            self._run.warn(f"The jails are stopped, because their firewall could not be updated: {error}")
            return [sandbox.name for sandbox in sandboxes]
        for sandbox in sandboxes:
            name = sandbox.name
            jail = planning.tightened(sandbox, store.SETTINGS.find(name).sandbox, name in self._host.running)
            try:
                if jail and self._run.does(f"{name}: lower its limits"):
                    self._apply(jail)
            except (KeylessError, OSError):
                failed.add(name)
        return failed

    def install_software(self) -> None:
        """The role host_bootstrap has done that."""
        bootstrap.require(self._run)

    def locked(self) -> AbstractContextManager[None]:
        return host_lock(dry_run=self._run.check_mode)

    def prepare(self, library: Mapping[str, str]) -> None:
        if self._host.limits is None and self._declared.kept and not self._run.check_mode:
            raise KeylessError(
                "No sandbox was started, because its limits need kern.racct.enable=1 and the host has not rebooted "
                "since that was set. Reboot it, or set host_bootstrap_reboot: true."
            )
        if not self._run.check_mode:
            jails.drop_stale_journals(self._host)
        self._finish_sweeping()
        # A deletion that was interrupted leaves them unmounted, and so looking empty.
        for name in (name for name in self._ours() if name in self._declared.names):
            for dataset in self._unmounted(name).values():
                if self._run.does(f"{name}: mount {dataset}"):
                    self.halt(name)
                    execute(["zfs", "mount", dataset], check=False)
                    self._seen = None
        installation.install(library, self._declared.jail_settings().template, self._config, self._run)

    def _finish_sweeping(self) -> None:
        if origins.unneeded(self._config, self._host.datasets) and self._run.does(
            "delete what deleted copies began with"
        ):
            self._seen = None
            origins.sweep(self._config)

    def _unmounted(self, name: str) -> dict[str, str]:
        parts = {"home": self._host.dataset(name, "/root"), "workspace": self._host.dataset(name, "/workspace")}
        return {part: dataset.name for part, dataset in parts.items() if dataset and not dataset.mounted}

    def unsaved(self, name: str) -> list[str]:
        top = str(self._config.dataset(name))
        own = {top, *(f"{top}/{leaf}" for leaf in ("root", "workspace", "staging"))}
        has_more = any(
            not each.is_snapshot and each.name not in own for each in datasets.subtree(top, self._host.datasets)
        )
        return [*self._unmounted(name), *["snapshots"] * self._has_snapshots(top), *["datasets"] * has_more]

    def has_snapshots_of_clone(self, name: str) -> bool:
        return self._has_snapshots(f"{self._config.dataset(name)}/workspace")

    def _has_snapshots(self, top: str) -> bool:
        labels = (each.snapshot for each in datasets.subtree(top, self._host.datasets) if each.is_snapshot)
        return any(label != BASELINE and not label.startswith(origins.LINGERING) for label in labels)

    def _wanted(self, sandbox: Sandbox, found: Survey) -> tuple[Jail, Fit]:
        name, config = sandbox.name, self._config
        if name in self._host.jails:
            require_owner(f"The jail {name}", self._host.jails[name].owner, OWNER)
            for dataset in () if self._run.check_mode else self._unmounted(name).values():
                raise KeylessError(f"{dataset} cannot be mounted. `zfs mount {dataset}` says why.")
        for field, path, _mode in sources.named_paths(sandbox):
            real = found.sources[path].real
            if any(
                mounts.is_within(real, top) or mounts.is_within(top, real) for top in (config.jails, config.releases)
            ):
                raise KeylessError(
                    f"sandbox {name!r}, {field}: {path!r} overlaps Bastille's files. Name a project directory."
                )
        if name not in self._links.links:
            raise KeylessError("the firewall does not know it. Run site.yml, or the role egress_firewall.")
        builds = linux.installed(config.root(name)) if self._declared.jail_settings().linux_runtime else None
        return planning.wanted(sandbox, found, self._links, config, may_run(sandbox), builds)

    @staticmethod
    def _origin_of_new(name: str) -> str | None:
        copy = register.load(name)
        return copy.origin if copy and copy.stage == "making" else None

    def fit(self, sandbox: Sandbox, found: Survey) -> Fit:
        name, host, image = sandbox.name, self._host, self._images[sandbox.name]
        jail, fit = self._wanted(sandbox, found)
        has_source = self._origin_of_new(name) or images.is_ready(image, host)
        fit = replace(fit, missing_image="" if has_source else image.title)
        if name not in host.jails:
            return replace(fit, is_created=False)
        before, change, owner = store.SETTINGS.load(name), self._steps(jail), fit.launch.owner
        has_clone = sandbox.has_clone and host.dataset(name, "/workspace") is not None
        has_old_image = not images.is_behind(image, name, host)
        lost = set(linux.installed(self._config.root(name)) or ()) - set(image.choices) if has_old_image else set()
        return replace(
            fit,
            has_old_image=has_old_image,
            keeps_image=bool((copy := register.load(name)) and not copy.directory),
            # A process keeps its uid, and a mount goes with the directory that it covers.
            needs_halt="stop" in change.steps
            or not before
            or before.owner != owner
            or bool(launcher.uncovered(before)),
            needs_update=bool(change.steps),
            has_home=home.has_account(name, self._config, owner)
            and host.dataset(name, f"/root@{BASELINE}") is not None,
            misowned=files.misowned([home.work_of(name, self._config).workspace] if has_clone else [], owner),
            diffs=report.diffs(change, host) if change.files else (),
            warnings=[
                f"sandbox {name!r}: until then its {each.title} does not start, since it is a Linux build."
                for each in sandbox.components
                if each.title in lost
            ],
        )

    def retire(self, name: str) -> None:
        if name in self._ours():
            self._apply(planning.retired(name))

    def delete(self, name: str) -> None:
        workspace = self._host.dataset(name, "/workspace")
        source = workspace.origin if workspace else None
        if name in self.presence():
            if register.load(name):
                # Bastille would keep one for every task.
                self._config.console_log(name).unlink(missing_ok=True)
            if origins.has_copies(str(self._config.dataset(name)), self._host):
                self.halt(name)
                clones.release_source(source, name)
                seen, self._seen = self._host, None
                origins.shelve_jail(name, seen)
            else:
                self._apply(Jail(name, "absent", OWNER, force=True))
                clones.release_source(source, name)
        if origins.shelf(self._config) in self._host.datasets:
            self._seen = None
            origins.sweep(self._config)
        memory.forget(name)

    def build(self, sandbox: Sandbox) -> None:
        image = self._images[sandbox.name]
        if image.name in self._failed_builds:
            raise self._failed_builds[image.name]
        if images.is_ready(image, self._host):
            return
        users = [each for each in self._declared.kept if self._images[each.name] == image]
        seen, self._seen = self._host, None
        try:
            image_build.build(image, users, self._declared.jail_settings().repository, seen, self._run.warn)
        except KeylessError as error:
            self._failed_builds[image.name] = error
            raise

    def create(self, sandbox: Sandbox, found: Survey) -> None:
        if origin := self._origin_of_new(sandbox.name):
            if not all(self._host.dataset(origin, f"/{part}@{BASELINE}") for part in ("root", "workspace")):
                raise KeylessError(f"{origin} has no baseline to copy. Run site.yml.")
            source = f"{origin}@{BASELINE}"
        else:
            self.build(sandbox)
            source = self._images[sandbox.name].source
        jail = self._wanted(sandbox, found)[0]
        self._apply(replace(jail, state="stopped", clone_from=source, mounts=None, boot=False))

    def halt(self, name: str) -> None:
        if name in self._host.running:
            self._seen = None
            lifecycle.stop(name, self._config, graceful=False)

    def limit_disk(self, sandbox: Sandbox) -> None:
        """Its quota is one of the settings that `activate` applies."""

    def clone(self, sandbox: Sandbox, source: str | None, owner: tuple[int, int]) -> None:
        clones.make(sandbox, source, owner, self._host, self._run.warn)

    def clone_baseline(self, sandbox: Sandbox, origin: str, owner: tuple[int, int]) -> None:
        """The home came with the root, which `create` has cloned."""
        home.drop_temporary_files(sandbox.name, self._config)
        clones.of_baseline(sandbox, origin, owner, self._config)

    def admit_copies(self) -> None:
        stages = {each.name: each.stage for each in register.every()}
        new = [each for each in self._declared.kept if stages.get(each.name) == "making"]
        gone = [name for name in stages if stages[name] == "removing" and name not in self._ours()]
        with files.locked(guard.LOCK):
            firewall.admit(new, gone, self._run)
        self._links = links.require()
        addresses.tell_the_gate(self._run)

    def activate(self, sandbox: Sandbox, found: Survey) -> None:
        try:
            self._apply(self._wanted(sandbox, found)[0])
        except KeylessError:
            # Once more, from a new look: the watchdog or the operator may have stopped it meanwhile.
            self._apply(self._wanted(sandbox, found)[0])

    def seed(self, launch: Launch, seeds: Mapping[str, str]) -> None:
        name = launch.name
        is_new = self._host.dataset(name, f"/root@{BASELINE}") is None
        # A new copy has its origin's account and host name.
        if is_new or not home.has_account(name, self._config, launch.owner):
            home.make_account(name, launch.owner)
        home.seed(launch, self._config, seeds)
        if is_new:
            snapshots.take([f"{self._config.dataset(name)}/root"], BASELINE)

    def _build_for_copies(self, planned: Plan) -> None:
        """`keyless here` needs the declared image, also while the template keeps an old one."""
        built = {step.detail for step in planned.steps}
        for template in (each for each in self._declared.kept if each.copies and each.name not in planned.problems):
            image = self._images[template.name]
            is_due = image.title not in built and not images.is_ready(image, self._host)
            if is_due and self._run.does(str(Step(template.name, Action.BUILD, image.title))):
                self.build(template)
            built.add(image.title)

    def finish(self, planned: Plan) -> None:
        self._build_for_copies(planned)
        self._delete_images({image.name for image in self._images.values()}, planned)
        software.install(self._run, packages=self._declared.packages, npm_projects=self._declared.npm_projects)

    def _delete_images(self, wanted: Collection[str], planned: Plan) -> None:
        going = planned.names(Action.DELETE) if self._run.check_mode else set()
        for name in images.unused(self._host, wanted, going):
            if self._run.does(f"delete the unused image {name}"):
                images.destroy(name)

    def uninstall(self, planned: Plan, discard: bool) -> None:
        self._finish_sweeping()
        self._delete_images((), planned)
        installation.uninstall(self._config, self._run)
        if not discard and (kept := ", ".join(self._ours())):
            self._run.warn(f"These jails were kept, stopped: {kept}. agent_jail_discard_work=true deletes them.")
