"""Bring jails to a wanted state: observe, plan everything, apply, and look again."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ..._base.commands import run
from ..._base.errors import KeylessError, prefixed
from ..._base.locks import host_lock
from . import host as hosts
from . import lifecycle, mounts, network, provision, storage, templates
from .host import Host
from .plan import Facts, Plan, plan_all
from .spec import Jail


@dataclass(frozen=True)
class Outcome:
    plans: list[Plan]
    before: Host
    #: In a dry run, as before.
    after: Host

    @property
    def changed(self) -> bool:
        return any(each.steps for each in self.plans)


def converge(
    wanted: Sequence[Jail],
    *,
    purge_owner: str | None = None,
    purge_state: str = "stopped",
    dry_run: bool = False,
    seen: Host | None = None,
) -> Outcome:
    """Nothing changes unless every jail can be planned. Unlisted jails of `purge_owner` go to `purge_state` first.

    `seen` is the host as it is now, from a caller that holds the host lock.
    """
    listed = [each.name for each in wanted]
    for name in (name for name in listed if listed.count(name) > 1):
        raise KeylessError(f"The jail {name} is listed twice.")
    with host_lock(dry_run=dry_run):
        host = after = seen or hosts.observe()
        unlisted = [name for name, jail in host.jails.items() if purge_owner and jail.owner == purge_owner]
        # Clones come before their sources.
        unlisted.sort(key=lambda name: -(root.createtxg if (root := host.dataset(name, "/root")) else 0))
        purged = [Jail(name, purge_state, boot=False, force=True) for name in unlisted if name not in listed]
        plans = plan_all([(each, _facts(each, host)) for each in (*purged, *wanted)], host)
        if not dry_run:
            drop_stale_journals(host)
            after = _apply_all([each for each in plans if each.steps], host)
    return Outcome(plans, host, after)


def drop_stale_journals(host: Host) -> None:
    """Beside a whole jail, one would let a later run take that jail for remains, should it ever be unmounted."""
    for name in (name for name in host.unfinished if not host.has_remains(name)):
        hosts.journal(name).unlink(missing_ok=True)


def _facts(wanted: Jail, host: Host) -> Facts:
    if wanted.state == "absent":
        return Facts()
    name, existing = wanted.name, host.jails.get(wanted.name)
    with prefixed(f"Jail {name}:"):
        link = wanted.network or (
            network.observed(existing.latest["jail.conf"]) if existing and wanted.templates else None
        )
        builtins = {"JAIL_NAME": name, "JAIL_IP": (link.ip if link else None) or "", "JAIL_IP6": ""}
        loaded = [templates.load(use, host.config.templates, builtins) for use in wanted.templates]
        is_ours = existing is not None and wanted.owner in (None, existing.owner)
        due = is_ours and provision.is_due(wanted, loaded, host.config.root(name), running=name in host.running)
    sources = {mount.src for mount in (*(wanted.mounts or ()), *(mount for each in loaded for mount in each.mounts))}
    return Facts(loaded, due, {source: problem for source in sources if (problem := _source_problem(source))})


def _source_problem(source: str) -> str | None:
    if os.path.realpath(source) != source:
        return "passes through a symbolic link; give the path without links"
    return None if os.path.exists(source) else "does not exist"


def _apply_all(plans: Sequence[Plan], host: Host) -> Host:
    if not plans:
        return host
    # All stops come first, so that jails can trade addresses.
    stages = [(each, each.steps[:1]) for each in plans if each.steps[0] == "stop"]
    stages += [(each, each.steps[each.steps[0] == "stop" :]) for each in plans]
    # A jail can make its own start fail. That must not keep the others from their changes.
    errors: dict[str, str] = {}
    for planned, steps in stages:
        try:
            for step in () if planned.wanted.name in errors else steps:
                _apply(step, planned, host)
        except (KeylessError, OSError) as error:
            errors[planned.wanted.name] = f"Jail {planned.wanted.name}: {error}"
    if errors:
        raise KeylessError("\n".join(errors.values()))
    after = hosts.observe(host.config)
    _confirm(plans, after)
    return after


def _apply(step: str, planned: Plan, host: Host) -> None:
    wanted, name, config = planned.wanted, planned.wanted.name, host.config
    if step == "stop":
        lifecycle.stop(name, config)
    elif step == "destroy":
        storage.destroy(name, config)
    elif step == "create":
        storage.create(wanted, planned.files, config)
    elif step == "quota":
        storage.set_quota(name, wanted.quota or 0, config)
    elif step == "configure":
        storage.write_files(name, planned.files, planned.pending, config)
    elif step == "limit":
        lifecycle.set_limits(name, wanted.limits or {}, (host.limits or {}).get(name, {}))
    elif step == "start":
        _start(planned, host)
    else:
        _provision(planned, host)
    if step in ("create", "configure") and "start" not in planned.steps and wanted.mounts:
        # The next start may be Bastille's, which makes no mount points.
        live = [
            each.path for each in host.mounted if each.type != "zfs" and mounts.is_below(each.path, config.root(name))
        ]
        covered = () if "stop" in planned.steps else live
        lifecycle.make_mount_points(name, {**planned.files, **planned.pending}["fstab"], config, covered)


def _start(planned: Plan, host: Host) -> None:
    name, root = planned.wanted.name, host.dataset(planned.wanted.name, "/root")
    if root and not root.mounted and "create" not in planned.steps:
        run(["zfs", "mount", root.name])
    if (host.limits or {}).get(name) and name not in host.running:
        lifecycle.clean_up(name, host.config)
    lifecycle.start(name, host.config, planned.wanted.own_check)
    # Only a running jail can say whether its packages are still there.
    if planned.wanted.packages and "provision" not in planned.steps:
        _provision(planned, host)


def _provision(planned: Plan, host: Host) -> None:
    name, config = planned.wanted.name, host.config

    def restart() -> None:
        lifecycle.stop(name, config)
        lifecycle.start(name, config)

    try:
        provision.apply(planned.wanted, planned.facts.templates, config.root(name), restart)
    except KeylessError:
        if planned.wanted.state == "stopped":
            lifecycle.stop(name, config)
        raise


def _confirm(plans: Sequence[Plan], host: Host) -> None:
    """Plan again from what the host now holds. Nothing may be left to do."""
    settled = [
        replace(each.wanted, state="started") if each.wanted.state == "restarted" else each.wanted for each in plans
    ]
    for again in plan_all([(each, Facts()) for each in settled], host):
        if again.steps:
            raise KeylessError(
                f"Jail {again.wanted.name}: every command succeeded, yet this is still to do: {', '.join(again.steps)}."
            )
