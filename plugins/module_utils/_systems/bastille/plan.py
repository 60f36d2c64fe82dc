"""Decide what to do to jails. Nothing here touches the host."""

from __future__ import annotations

import ipaddress
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ..._base.errors import KeylessError, prefixed
from ..._base.ownership import require_owner
from ..zfs import datasets
from . import jailconf, mounts, network, render
from .host import STAGED, Host
from .spec import Jail, check_new_name
from .templates import Template


@dataclass(frozen=True)
class Facts:
    """What was read for one wanted jail."""

    templates: Sequence[Template] = ()
    provision_due: bool = False
    #: The mount sources that are missing or pass through a link, with what is wrong.
    bad_sources: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    wanted: Jail
    facts: Facts = Facts()
    #: In order, from: stop, destroy, create, quota, configure, limit, start, provision, stop.
    steps: tuple[str, ...] = ()
    files: Mapping[str, str] = field(default_factory=dict)
    pending: Mapping[str, str] = field(default_factory=dict)
    restart_needed: bool = False
    #: How the jail differs from its declaration in ways that only recreating it would mend.
    recreate_needed: tuple[str, ...] = ()


def plan_all(wanted: Sequence[tuple[Jail, Facts]], host: Host) -> list[Plan]:
    plans = []
    for jail, facts in wanted:
        with prefixed(f"Jail {jail.name}:"):
            planned = plan(jail, facts, host)
        plans.append(planned)
        if "destroy" in planned.steps:
            host = _without(jail.name, host)
    _check_addresses(plans, host)
    destroyed = {each.wanted.name for each in plans if "destroy" in each.steps}
    for each in plans:
        if "create" in each.steps and (each.wanted.clone_from or "").partition("@")[0] in destroyed:
            raise KeylessError(f"Jail {each.wanted.name}: its source {each.wanted.clone_from} is to be destroyed.")
    return plans


def plan(wanted: Jail, facts: Facts, host: Host) -> Plan:
    name, existing = wanted.name, host.jails.get(wanted.name)
    running = name in host.running
    if running and (existing is None or host.running[name].path != str(host.config.root(name))):
        raise KeylessError(f"A jail of this name runs at {host.running[name].path}, and Bastille does not manage it.")
    if existing:
        require_owner("It", existing.owner, wanted.owner)
    has_remains = host.has_remains(name)
    if has_remains and name not in host.unfinished:
        raise KeylessError(
            f"{host.config.directory(name)} or its dataset exists without a jail.conf. Mount, restore or remove it."
        )
    if wanted.state == "absent":
        if running and not wanted.force:
            raise KeylessError("It is running. Stop it first, or set force=true.")
        return Plan(wanted, steps=_removal(name, host) if existing or has_remains else ())
    mismatches = _mismatches(wanted, host) if existing else ()
    if existing is None or (mismatches and wanted.recreate):
        return _plan_new(wanted, facts, host, _removal(name, host) if existing or has_remains else ())
    return replace(_plan_change(wanted, facts, host), recreate_needed=mismatches)


def _plan_new(wanted: Jail, facts: Facts, host: Host, removal: tuple[str, ...]) -> Plan:
    if not removal:
        check_new_name(wanted.name)
    files = _first_files(wanted, host)
    wanted = render.with_templates(wanted, facts.templates, files, host.config)
    files = render.with_start_settings(render.with_live_settings(files, wanted), wanted, host.config)
    steps = [*removal, "create"]
    provisions = bool(wanted.packages or any(each.commands for each in facts.templates))
    steps += _start_steps(wanted, running=False, provisions=provisions)
    _check_requirements(wanted, facts, host, files, starts="start" in steps)
    return Plan(wanted, facts, tuple(steps), render.with_pending_hook(files, wanted.name, host.config))


def _plan_change(wanted: Jail, facts: Facts, host: Host) -> Plan:
    name, config, existing = wanted.name, host.config, host.jails[wanted.name]
    wanted = render.with_templates(wanted, facts.templates, existing.latest, config)
    now = render.with_live_settings(existing.files, wanted)
    files = render.with_start_settings(render.with_live_settings(existing.latest, wanted), wanted, config)
    running = name in host.running
    is_staged = running and any(files[file] != now[file] for file in STAGED)
    mounts_differ = wanted.mounts is not None and not _are_mounted(wanted.mounts, name, host)
    is_stale = is_staged or (running and mounts_differ)
    stops = running and (wanted.state == "restarted" or (is_stale and wanted.allow_restart))
    stops = stops or (running and wanted.state == "stopped" and (is_stale or not facts.provision_due))
    stays_up = running and not stops
    pending: dict[str, str] = {}
    if is_staged and stays_up:
        later = render.with_pending_hook(files, name, config)
        files, pending = render.with_pending_hook(now, name, config), {file: later[file] for file in STAGED}
    steps = ["stop"] if stops else []
    dataset = host.dataset(name)
    if wanted.quota is not None and dataset is not None and wanted.quota != dataset.quota:
        steps.append("quota")
    if files != existing.files or pending != existing.pending:
        steps.append("configure")
    if stays_up and wanted.limits is not None and wanted.limits != (host.limits or {}).get(name, {}):
        steps.append("limit")
    steps += _start_steps(wanted, running=stays_up, provisions=facts.provision_due)
    _check_requirements(wanted, facts, host, {**files, **pending}, starts="start" in steps or bool(pending))
    return Plan(wanted, facts, tuple(steps), files, pending, restart_needed=is_stale and stays_up)


def _start_steps(wanted: Jail, *, running: bool, provisions: bool) -> list[str]:
    return [
        *(["start"] if not running and (provisions or wanted.state != "stopped") else []),
        *(["provision"] if provisions else []),
        *(["stop"] if provisions and wanted.state == "stopped" else []),
    ]


def _are_mounted(wanted: Sequence[mounts.Mount], name: str, host: Host) -> bool:
    live = mounts.declared(host.mounted, name, host.config)
    return len(live) == len(wanted) and all(
        # A read-only source makes its nullfs mounts read-only, and no restart would change that.
        (have.src, have.dest) == (want.src, want.dest) and (have.mode == want.mode or _is_read_only(want.src, host))
        for have, want in zip(live, wanted)
    )


def _is_read_only(path: str, host: Host) -> bool:
    holders = [each for each in host.mounted if mounts.is_within(path, each.path)]
    return bool(holders) and "ro" in max(holders, key=lambda each: len(each.path)).options


def _first_files(wanted: Jail, host: Host) -> dict[str, str]:
    config = host.config
    if config.jails_dataset and config.jails_dataset not in host.datasets:
        raise KeylessError(f"The dataset {config.jails_dataset} is missing. `bastille bootstrap RELEASE` creates it.")
    if wanted.clone_from:
        source, _unused, snapshot = wanted.clone_from.partition("@")
        if not config.jails_dataset:
            raise KeylessError("clone_from needs Bastille on ZFS: see bastille_zfs_enable in bastille.conf.")
        if source not in host.jails or source == wanted.name:
            raise KeylessError(f"There is no other jail {source} to clone.")
        if host.dataset(source, f"/root@{snapshot}") is None:
            raise KeylessError(f"The snapshot {config.dataset(source)}/root@{snapshot} does not exist.")
        osrelease = "".join(jailconf.parameters(host.jails[source].latest["jail.conf"]).get("osrelease", ()))
        return render.new_files(wanted, config, host.release(source), host.base(source), osrelease)
    if wanted.release is None:
        raise KeylessError("It does not exist, and creating it needs `release` or `clone_from`.")
    if wanted.release not in host.releases:
        raise KeylessError(f"The release is not bootstrapped. Run `bastille bootstrap {wanted.release}`.")
    base = None if wanted.type == "thick" else str(config.releases / wanted.release)
    return render.new_files(wanted, config, wanted.release, base, host.releases[wanted.release])


def _mismatches(wanted: Jail, host: Host) -> tuple[str, ...]:
    name = wanted.name
    pairs = {
        "release": (host.release(name), wanted.release),
        "type": ("thin" if host.base(name) else "thick", wanted.type),
        "clone_from": (host.clone_from(name), wanted.clone_from),
    }
    return tuple(
        f"{key} is {have or 'unset'}, not {want}" for key, (have, want) in pairs.items() if want not in (None, have)
    )


def _removal(name: str, host: Host) -> tuple[str, ...]:
    directory, dataset = host.config.directory(name), host.config.dataset(name)
    reasons = datasets.obstacles(dataset, host.datasets) if dataset else []
    for other, jail in host.jails.items():
        if other != name:
            entries = mounts.parse_fstab(jail.files.get("fstab", "") + "\n" + jail.pending.get("fstab", ""))
            reasons += [f"{other} mounts {each.source}" for each in entries if mounts.is_within(each.source, directory)]
    reasons += [
        f"{each.name} is mounted outside it, at {each.mountpoint}"
        for each in (datasets.subtree(dataset, host.datasets) if dataset else ())
        if each.mounted
        and (each.mountpoint or "").startswith("/")
        and not mounts.is_within(str(each.mountpoint), directory)
    ]
    reasons += [
        f"the dataset {each.source} is mounted in it"
        for each in host.mounted
        if each.type == "zfs"
        and mounts.is_within(each.path, directory)
        and not (dataset and datasets.is_within(each.source, dataset))
    ]
    if reasons:
        raise KeylessError(f"It cannot be destroyed: {'; '.join(reasons)}.")
    return ("stop", "destroy") if name in host.running else ("destroy",)


def _without(name: str, host: Host) -> Host:
    """The host once the jail is gone, so that one run can remove clones and then their source."""
    top = str(host.config.dataset(name))
    remaining = {
        key: replace(each, clones=tuple(clone for clone in each.clones if not datasets.is_within(clone, top)))
        for key, each in host.datasets.items()
        if not datasets.is_within(key, top)
    }
    return replace(host, datasets=remaining, jails={key: jail for key, jail in host.jails.items() if key != name})


def _check_requirements(wanted: Jail, facts: Facts, host: Host, files: Mapping[str, str], *, starts: bool) -> None:
    if wanted.quota and not (
        host.dataset(wanted.name) or (host.config.jails_dataset and wanted.name not in host.jails)
    ):
        raise KeylessError("A quota needs the jail to be on ZFS: see bastille_zfs_enable in bastille.conf.")
    if wanted.state == "stopped" and not starts:
        return
    if wanted.limits and host.limits is None:
        raise KeylessError("Limits need kern.racct.enable=1 in /boot/loader.conf, and then a reboot.")
    if not starts:
        return
    interface = network.observed(files["jail.conf"]).interface
    if interface and interface not in host.interfaces:
        raise KeylessError(f"The interface {interface} does not exist. Create it first.")
    for mount in (each for each in wanted.mounts or () if each.src in facts.bad_sources):
        raise KeylessError(f"The source of the mount {mount.dest}, {mount.src}, {facts.bad_sources[mount.src]}.")


def _check_addresses(plans: Sequence[Plan], host: Host) -> None:
    """No address may serve two jails, counting those that are stopped and those that await a restart."""
    declared = [each for each in plans if each.wanted.network and each.wanted.state != "absent"]
    if not declared:
        return
    texts = {name: [jail.files["jail.conf"], jail.latest["jail.conf"]] for name, jail in host.jails.items()}
    for each in (each for each in plans if each.files):
        texts[each.wanted.name] = [each.files["jail.conf"], each.pending.get("jail.conf", "")]
    users: dict[str, set[str]] = {}
    for name, versions in texts.items():
        for address in {address for text in set(versions) for address in _addresses(text)}:
            users.setdefault(address, set()).add(name)
    for each in declared:
        for address in _addresses({**each.files, **each.pending}["jail.conf"]):
            others = sorted(users[address] - {each.wanted.name})
            if others:
                raise KeylessError(f"Jail {each.wanted.name}: the address {address} also belongs to {others[0]}.")


def _addresses(text: str) -> list[str]:
    try:
        link = network.observed(text)
        addresses = [link.ip, link.gateway if link.mode == "routed" else None]
        return [str(ipaddress.ip_address(each)) for each in addresses if each]
    except (KeylessError, ValueError):
        # Someone else's jail.conf that cannot be read must not stop work on other jails.
        return []
