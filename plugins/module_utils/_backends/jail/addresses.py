"""The jails' addresses, as the firewall is about to give them out and as the gate is to know them."""

from __future__ import annotations

from dataclasses import replace

from ..._base import files
from ..._base.changes import Run
from ..._gate import converge, ports, register, wanted
from ..._gate.wanted import Jails
from ..._model.host import Host
from ..._sandbox import templates
from ..._systems import ifconfig
from . import links


def planned(host: Host) -> links.Plan:
    gate_ports, held = ports.pair(host.gate.base_port), (links.load() or links.Plan()).slots
    return links.plan(host.sandboxes, host.jail_settings().network, gate_ports, held, ifconfig.read())


def callers(host: Host, check_mode: bool) -> Jails:
    """In a dry run, the firewall has not given out the addresses."""
    plan = planned(templates.expanded(host, register.every())) if check_mode else links.require()
    return Jails(plan.gate, _by_caller(plan), {links.BUILDER: host.jail_settings().image_egress})


def _by_caller(plan: links.Plan) -> dict[str, str]:
    return {name: link.address for name, link in {**plan.links, links.BUILDER: plan.builder("any")}.items()}


def tell_the_gate(run: Run) -> None:
    """After a copy has got or lost its address."""
    with files.locked(converge.LOCK):
        now = wanted.load()
        jails = now.jails and replace(now.jails, addresses=_by_caller(links.require()))
        converge.converge(replace(now, jails=jails), run)
