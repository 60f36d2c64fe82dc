"""What `keyless verify` checks in a sandbox on Linux."""

from __future__ import annotations

import contextlib
import json
import os
from dataclasses import replace
from pathlib import Path

from ..._base import roots
from ..._base.commands import SYSTEM_PYTHON, run
from ..._sandbox import checks, socket_check
from ..._sandbox.checks import Boundary, Check, Judge, Outcome
from ..workstation import binds, disks, sessions, store
from . import cgroups, sockets, view


def boundary(name: str) -> Boundary:
    launch = store.SETTINGS.ready(name)
    return Boundary(
        name=name,
        places=view.PLACES,
        models=launch.models,
        probe=[SYSTEM_PYTHON, "-I", "-S", str(roots.INSIDE_PROGRAMS / "probe.py")],
        host_addresses=_host_addresses(),
        read_only=[
            *("/", "/usr", "/etc", view.PLACES.tools, view.PLACES.config),
            *(bind.dest for bind in launch.binds if not bind.writable),
            *binds.guarded_paths(launch.binds),
        ],
        private_paths=[Path("/etc/shadow"), store.CONFIG, *store.others_files(name)],
        searched=[bind.dest for bind in launch.binds],
        running_processes=lambda: _running_processes(name),
        own_checks=[
            checks.read_only_mounts(checks.declared_read_only(launch.sandbox, view.PLACES), view.PLACES),
            *_limits(launch),
            Check(
                "privileges and the host's processes",
                [(("privileges",), _is_unprivileged), (("user_namespace",), checks.fails_with(checks.CLOSED))],
                "it reads its own status",
                ("privileges",),
            ),
        ],
        staged_checks=lambda stack, _common: [_host_sockets(launch, stack)],
    )


def _host_sockets(launch: store.Launch, stack: contextlib.ExitStack) -> Check:
    mode = sockets.mode(launch)
    if mode == sockets.VISIBLE and not sockets.exposed(launch):
        # The kernel cannot refuse them, and the sandbox has sockets only because no tree of the operator's is mounted.
        check = socket_check.staged(roots.RUN, str(roots.RUN), stack, [*checks.CLOSED, "ENOENT"])
    else:
        # That tree is mounted as the operator's are.
        check = socket_check.staged(store.CONFIG / launch.name / "files", view.PLACES.config, stack)
    if mode == sockets.BANNED:
        control = ("connect", view.PLACES.gate, view.PLACES.egress_port)
        return replace(check, control_name="TCP sockets work. It can make no Unix socket", control=control)
    is_conceded = mode == sockets.VISIBLE and launch.sandbox.unix_sockets == "always"
    return replace(check, conceded="unix_sockets is always, on a kernel that cannot refuse the host's" * is_conceded)


def _limits(launch: store.Launch) -> list[Check]:
    """Using a limit up would disturb the agent. So the probe shows its groups and its disk, and the host the rest."""
    name, declared = launch.name, launch.sandbox.limits

    def joined(controller: str) -> Judge:
        return lambda outcome: cgroups.holds(name, controller, outcome["cgroups"]) if outcome["ok"] else None

    # A start sets them again, so those of running sessions are read first.
    live = cgroups.in_force(name) if sessions.running(name) else {}
    amounts = {what: amount for what in cgroups.CONTROLLERS if (amount := getattr(declared, what))}
    faults = [f"its limit on {what} was raised or removed" for what in amounts if (live.get(what) or 0) > amounts[what]]
    faults += disks.faults(name, declared.disk)
    refusals = [(("limits",), joined(cgroups.CONTROLLERS[what])) for what in amounts]
    if disk := declared.disk:
        refusals.append((("limits",), lambda outcome: outcome["disk"] <= disk if outcome["ok"] else None))
    return [checks.limits(refusals, declared.open_files, faults)] if refusals or declared.open_files else []


def _running_processes(name: str) -> bytes:
    texts = []
    for path in (Path(f"/proc/{pid}/{part}") for pid in sessions.resident(name) for part in ("cmdline", "environ")):
        with contextlib.suppress(OSError):
            texts.append(path.read_bytes())
    return b"\n".join(texts)


def _host_addresses() -> list[str]:
    links = json.loads(run(["ip", "-json", "address", "show", "up", "scope", "global"]).stdout)
    addresses = [info["local"] for link in links for info in link.get("addr_info", []) if "local" in info]
    return ["127.0.0.1", "::1", *addresses]


def _is_unprivileged(seen: Outcome) -> bool | None:
    if not seen["ok"]:
        return None
    apart = seen["namespace"] != os.readlink("/proc/self/ns/pid")
    status = seen["status"]
    return bool(apart and seen["uid"] != 0 and int(status["CapEff"], 16) == 0 and status["NoNewPrivs"] == "1")
