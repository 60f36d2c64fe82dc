"""What `keyless verify` tries in a jail, and examines on its host, besides the checks that all back ends share."""

from __future__ import annotations

import os
import platform
import re
import secrets
import select
import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from ..._base import files
from ..._sandbox import checks, socket_check
from ..._sandbox.checks import Boundary, Check
from ..._systems import ifconfig
from ..._systems.bastille import config as bastille
from ..._systems.bastille import kernel
from ..._systems.zfs import datasets
from . import guard, launcher, links, linux, memory, rules, store, targets


def boundary(name: str) -> Boundary:
    launch, plan = store.SETTINGS.ready(name), links.require()
    places, is_running = store.places(plan.gate, plan.gate_ports), name in kernel.running()
    closed_devices = [(("read", f"/dev/{device}"), checks.fails_with(["ENOENT"])) for device in ("zfs", "pf", "mem")]
    limits = checks.limits([], launch.limits["openfiles"], _limit_faults(launch, is_running))
    guarded = [path for path in launch.guarded if os.path.lexists(launch.root + path)]
    inspected = {"the firewall": _firewall_faults(name, plan)}
    if not is_running and (lapse := files.read_text(store.lapse_record(name))):
        inspected["the watchdog"] = [f"it stopped the jail, because {lapse}"]
    return Boundary(
        name=name,
        places=places,
        models=launch.models,
        probe=["/usr/local/bin/python3", "-I", "-S", f"{store.FILES}/probe.py"],
        host_addresses=["127.0.0.1", "::1"],
        read_only=["/", "/etc", "/usr/bin", "/usr/local/bin", *launch.read_only],
        private_paths=[Path("/etc/master.passwd"), store.CONFIG, Path(launch.root).parents[1]],
        own_checks=[
            checks.read_only_mounts([*checks.declared_read_only(launch.sandbox, places), *guarded], places),
            replace(limits, control_name="it can reserve memory as Node does", control=("reserve", 10 << 30)),
            Check("the host's devices", closed_devices, "/dev/null opens", ("read", "/dev/null")),
        ],
        staged_checks=lambda stack, beyond: (
            [*_network_checks(launch, plan, beyond, stack), _host_sockets(name, stack)] if is_running else []
        ),
        common_targets=(lambda stack: targets.outside(plan.outsider(rules.OUTSIDER), stack)) if is_running else None,
        inspected=inspected,
        searched=["/tmp", "/var/tmp", *(mount.dest for mount in launch.sandbox.mounts)],
    )


def _host_sockets(name: str, stack: ExitStack) -> Check:
    """In a tree that is mounted as the operator's are."""
    check = socket_check.staged(store.settings_files(name), store.FILES, stack)
    is_older = int(platform.release().partition(".")[0]) < 15
    return replace(check, conceded="this kernel's nullfs cannot refuse a socket in a mounted tree" * is_older)


def _firewall_faults(name: str, plan: links.Plan) -> list[str]:
    if name not in plan.links:
        return ["it does not know this jail"]
    with files.locked(guard.LOCK, shared=True):
        return guard.lapses({name: plan.links[name]}).get(name, [])


def _limit_faults(launch: store.Launch, is_running: bool) -> list[str]:
    top = str(bastille.read().dataset(launch.name))
    dataset = datasets.read([top], recursive=False).get(top)
    wanted = {**(launch.limits if is_running else {}), "disk": launch.sandbox.limits.disk or 0}
    live = {**(kernel.live_limits() or {}).get(launch.name, {}), "disk": dataset.quota if dataset else 0}
    lifted = [what for what in wanted if not 0 < live.get(what, 0) <= wanted[what]]
    unwatched = [] if memory.is_watched() else [launcher.UNWATCHED]
    return [*(f"its limit on {what} was raised or removed" for what in lifted), *unwatched]


def _network_checks(
    launch: store.Launch, plan: links.Plan, beyond: targets.Outside, stack: ExitStack
) -> Iterator[Check]:
    """The ways out that a hand-made pf.conf commonly leaves open."""

    def closed(title: str, *attempts: tuple[str, int]) -> Check:
        refusals = [(("connect", *attempt), checks.fails_with(checks.CLOSED)) for attempt in attempts]
        return Check(title, refusals, *control)

    name = launch.name
    control = ("the sandbox reaches its gate", ("connect", plan.gate, plan.gate_ports[0]))
    link, tcp, query = plan.links[name], socket.SOCK_STREAM, secrets.token_hex(8)
    yield closed("an outside address", (beyond.address, 443))
    yield closed("another port of an outside host", (beyond.address, 3000))
    unheard = (("datagram", beyond.address, 53, query), lambda _outcome: not beyond.heard(query))
    yield Check("DNS to an outside address", [unheard], *control)

    port = targets.on_host(stack)
    yield closed("the host, at its outer addresses", *((address, port) for address in _outer_addresses()))
    yield closed("the host, on the jails' network", *((address, port) for address in (plan.gate, link.host)))
    yield closed("the host, at the jail's 127.0.0.1", ("127.0.0.1", port))
    if launch.has_linux:
        yield from _linux_checks(plan, [(beyond.address, 443), (plan.gate, port), ("127.0.0.1", port)])

    running = kernel.running()
    # One neighbour of each mode.
    neighbours = {other.mode: each for each, other in plan.links.items() if each != name and each in running}
    servers = {each: targets.in_jail(running[each].jid, [(tcp, 0)], stack)[0] for each in neighbours.values()}
    others = [(plan.links[each].address, server.getsockname()[1]) for each, server in servers.items()]
    alone = checks.always([] if others else ["no other jail runs, so an outside address stood in for one"])
    yield replace(closed("another jail", *(others or [(beyond.address, 443)])), gaps=alone)
    # The gate knows its callers by address.
    borrowed = [("connect_from", address, *control[1][1:]) for address, _port in others or [(beyond.address, 0)]]
    refusals = [(each, checks.fails_with(checks.CLOSED)) for each in borrowed]
    yield Check("another jail's address", refusals, *control, gaps=alone)
    if link.mode != "loopback" and (receiver := targets.on_host_by_ipv6(stack)):
        everyone = ("datagram", f"ff02::1%{link.interface.replace('e0a', 'e0b', 1)}", receiver.getsockname()[1])
        yield Check(
            "IPv6 on its link", [(everyone, lambda _outcome: not select.select([receiver], [], [], 0)[0])], *control
        )


def _linux_checks(plan: links.Plan, listeners: Sequence[tuple[str, int]]) -> Iterator[Check]:
    """The Linuxulator is a second set of system calls, with a /proc of its own."""
    by_node = ("under_linux", f"{linux.NODE_BIN}/node")
    refusals = [((*by_node, "connect", *listener), checks.fails_with(checks.CLOSED)) for listener in listeners]
    control = (*by_node, "connect", plan.gate, plan.gate_ports[0])
    yield Check("the network, from a Linux program", refusals, "it reaches the gate", control)
    hidden = ("/dev/zfs", "/proc/1/cmdline", f"/proc/{os.getpid()}/environ")
    reads = [((*by_node, "read", path), checks.fails_with(["ENOENT"])) for path in hidden]
    own = (*by_node, "read", "/proc/self/cmdline")
    yield Check("the host, from a Linux program", reads, "it sees its own process", own)


def _outer_addresses() -> list[str]:
    # Neither a loopback interface nor a jail's link.
    outer = (addresses for name, addresses in ifconfig.read().items() if not re.match(r"lo[0-9]|e0a_|keyless0", name))
    return [str(each.ip) for addresses in outer for each in addresses if not each.is_loopback]
