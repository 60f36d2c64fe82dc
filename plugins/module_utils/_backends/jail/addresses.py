"""The jails' addresses, as the firewall is about to give them out and as the gate is to know them."""

from __future__ import annotations

from ..._gate import ports
from ..._gate.wanted import Jails
from ..._model.host import Host
from ..._systems import ifconfig
from . import links


def planned(host: Host) -> links.Plan:
    gate_ports, held = ports.pair(host.gate.base_port), (links.load() or links.Plan()).slots
    return links.plan(host.sandboxes, host.jail_settings().network, gate_ports, held, ifconfig.read())


def callers(host: Host, check_mode: bool) -> Jails:
    """In a dry run, the firewall has not given out the addresses."""
    plan = planned(host) if check_mode else links.require()
    addresses = {name: link.address for name, link in {**plan.links, links.BUILDER: plan.builder("any")}.items()}
    return Jails(plan.gate, addresses, {links.BUILDER: host.jail_settings().image_egress})
