"""Jails and plans as plain data, for modules and commands to show."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from ..._base.errors import KeylessError
from ..._base.files import diff
from ..zfs.plan import snapshots_of
from . import limits, mounts, network, render
from .host import FILES, RECORD, Host
from .network import Network
from .plan import Plan


def describe(name: str, host: Host) -> dict[str, Any]:
    """The jail as it runs now, or as it would start."""
    jail, config, running = host.jails[name], host.config, host.running.get(name)
    if running and running.path != str(config.root(name)):
        running = None
    files = jail.files if running else jail.latest
    try:
        link = network.observed(files["jail.conf"])
    except KeylessError:
        link = Network("unknown")
    dataset = host.dataset(name)
    priority = render.setting(files["settings.conf"], "priority") or ""
    entries = host.mounted if running else mounts.parse_fstab(files["fstab"])
    return {
        "state": "started" if running else "stopped",
        "jid": running.jid if running else None,
        "owner": jail.owner,
        "path": str(config.root(name)),
        "release": host.release(name),
        "type": "thin" if host.base(name) else "thick",
        "clone_from": host.clone_from(name),
        "network": {**asdict(link), "host_interface": _host_interface(name, link)},
        "limits": limits.parse_rules(files["rctl.conf"]).get(name, {}),
        "live_limits": dict((host.limits or {}).get(name, {})),
        "dataset": dataset.name if dataset else None,
        "quota": dataset.quota if dataset else None,
        "used": dataset.used if dataset else None,
        "snapshots": [each.snapshot for each in snapshots_of(f"{config.dataset(name)}/root", host.datasets)],
        "mounts": [asdict(mount) for mount in mounts.declared(entries, name, config)],
        "tags": files["tags"].split(),
        "boot": render.setting(files["settings.conf"], "boot") != "off",
        "priority": int(priority) if priority.isdigit() else 99,
        "restart_needed": bool(running and jail.pending),
    }


def result(planned: Plan) -> dict[str, Any]:
    link = planned.wanted.network
    return {
        "actions": list(planned.steps),
        "restart_needed": planned.restart_needed,
        "recreate_needed": list(planned.recreate_needed),
        "host_interface": _host_interface(planned.wanted.name, link) if link else None,
    }


def diffs(planned: Plan, host: Host) -> list[dict[str, str]]:
    if not planned.steps:
        return []
    wanted, name, existing = planned.wanted, planned.wanted.name, host.jails.get(planned.wanted.name)
    dataset, live = host.dataset(name), (host.limits or {}).get(name, {})
    state = "started" if name in host.running else "stopped" if existing else "absent"
    before, after = [f"state: {state}"], [f"state: {wanted.state}"]
    if "quota" in planned.steps or ("create" in planned.steps and wanted.quota):
        before.append(f"quota: {dataset.quota if dataset else 0}")
        after.append(f"quota: {wanted.quota}")
    if "limit" in planned.steps:
        before += limits.rules(name, live)
        after += limits.rules(name, wanted.limits or {})
    after.append(f"actions: {', '.join(planned.steps)}")
    texts = {f"jail {name}": ("\n".join(before) + "\n", "\n".join(after) + "\n")}
    old, new = existing.latest if existing else {}, {**planned.files, **planned.pending}
    for file in (file for file in FILES if file != RECORD):
        texts[str(host.config.directory(name) / file)] = (old.get(file, ""), new.get(file, ""))
    return [diff(header, *pair) for header, pair in texts.items() if pair[0] != pair[1]]


def _host_interface(name: str, link: Network) -> str | None:
    return network.host_interface(name) if link.mode in ("routed", "bridged") else None
