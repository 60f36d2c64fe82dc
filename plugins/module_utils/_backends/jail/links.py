"""Each sandbox's place on the network. The firewall plans it; the gate and the jails read it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from ipaddress import IPv4Interface, IPv4Network
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

from ..._base import roots, state
from ..._base.errors import KeylessError
from ..._base.files import Entry
from ..._base.records import Json, pick
from ..._model import sandbox as model

if TYPE_CHECKING:
    from ..._systems.bastille.network import Network

OWNER = "keyless"
#: Carries the gate's address, and those of loopback jails.
INTERFACE = "keyless0"
HOST_ANCHOR = "keyless-host"
DEFAULT_NETWORK = "10.213.0.0/22"
#: The gate's name for whichever jail is building an image. No sandbox can have it.
BUILDER = "_image"
# Far above any account, so that no daemon of the host shares one.
FIRST_UID = 720_000
# Slot N is the Nth pair of addresses. Slot 0 holds the gate.
_BUILDER_SLOT, _PROBE_SLOT, _FIRST_SLOT = 1, 2, 3
_FILE = roots.STATE / "firewall" / "links.json"


class Link(NamedTuple):
    mode: str
    address: str
    prefix: int
    #: The host's address, as this jail sees it.
    host: str
    #: The host's end of a VNET jail's link, or the interface that carries a loopback jail's address.
    interface: str
    uid: int
    bridge: str | None = None

    def network(self) -> Network:
        from ..._systems.bastille.network import Network

        if self.mode == "loopback":
            return Network(self.mode, self.address, None, self.interface)
        return Network(self.mode, f"{self.address}/{self.prefix}", self.host, self.bridge)


class Plan(NamedTuple):
    network: str = DEFAULT_NETWORK
    gate_ports: tuple[int, int] = (0, 0)
    #: Unlisted sandboxes keep theirs until there is no other.
    slots: Mapping[str, int] = MappingProxyType({})
    links: Mapping[str, Link] = MappingProxyType({})

    @property
    def gate(self) -> str:
        return gate_address(self.network)

    def routed(self, jail: str, slot: int) -> Link:
        from ..._systems.bastille.network import host_interface

        pair = IPv4Network(self.network)[2 * slot]
        return Link("routed", str(pair + 1), 31, str(pair), host_interface(jail), FIRST_UID + slot)

    def builder(self, jail: str) -> Link:
        return self.routed(jail, _BUILDER_SLOT)

    def outsider(self, jail: str) -> Link:
        """For the stand-in for the internet that `keyless verify` sets up."""
        return self.routed(jail, _PROBE_SLOT)

    def entry(self) -> Entry:
        return FORMAT.entry(_FILE, self)


def _encode(plan: Plan) -> Json:
    stored = ("mode", "address", "prefix", "host", "interface", "uid", "bridge")
    links = {name: pick(link, *stored) for name, link in plan.links.items()}
    return {**pick(plan, "network", "gate_ports", "slots"), "links": links}


def _decode(stored: Json) -> Plan:
    links = {name: Link(**link) for name, link in stored["links"].items()}
    return Plan(stored["network"], tuple(stored["gate_ports"]), stored["slots"], links)


FORMAT = state.Format(_encode, _decode)


def gate_address(network: str) -> str:
    return str(IPv4Network(network)[1])


def capacity(network: str) -> int:
    return IPv4Network(network).num_addresses // 2 - _FIRST_SLOT


def anchor_name(jail: str) -> str:
    return f"keyless/{jail}"


def load() -> Plan | None:
    return FORMAT.load(_FILE)


def require() -> Plan:
    found = load()
    if found is None:
        raise KeylessError("The jails have no addresses yet. Run site.yml, or the role egress_firewall.")
    return found


def assign_slots(names: Sequence[str], held: Mapping[str, int], count: int) -> dict[str, int]:
    slots = {name: slot for name, slot in held.items() if slot < _FIRST_SLOT + count}
    for name in sorted(set(names) - slots.keys()):
        free = set(range(_FIRST_SLOT, _FIRST_SLOT + count)) - set(slots.values())
        unlisted = sorted(slots.keys() - set(names))
        if not free and not unlisted:
            raise KeylessError(f"egress_firewall_network has room for {count} sandboxes. Choose a larger one.")
        slots[name] = min(free) if free else slots.pop(unlisted[0])
    return slots


def plan(
    sandboxes: Sequence[model.Sandbox],
    network: str,
    gate_ports: tuple[int, int],
    held: Mapping[str, int],
    host_addresses: Mapping[str, Sequence[IPv4Interface]],
) -> Plan:
    """`host_addresses` are those of each of the host's interfaces."""
    kept = [sandbox for sandbox in sandboxes if sandbox.state != "absent"]
    deleted = {sandbox.name for sandbox in sandboxes if sandbox.state == "absent"}
    held = {name: slot for name, slot in held.items() if name not in deleted}
    result = Plan(network, gate_ports, assign_slots([one.name for one in kept], held, capacity(network)))
    links = {}
    for sandbox in kept:
        name, declared = sandbox.name, sandbox.network or model.Network()
        link = result.routed(name, result.slots[name])
        if declared.mode == "loopback":
            link = Link("loopback", link.address, 32, result.gate, INTERFACE, link.uid)
        elif declared.mode == "bridged":
            link = _bridged(name, declared, link, host_addresses)
        links[name] = link
    return result._replace(links=links)


def amended(before: Plan, new: Sequence[model.Sandbox], gone: Collection[str]) -> Plan:
    """With copies added and deleted. No other jail moves, and no slot is taken from a sandbox that is kept."""
    held, room = {name: slot for name, slot in before.slots.items() if name not in gone}, capacity(before.network)
    if len({*held, *(each.name for each in new)}) > room:
        raise KeylessError(
            f"egress_firewall_network has room for {room} sandboxes. Delete a copy, or choose a larger network."
        )
    added = plan(new, before.network, before.gate_ports, held, {})
    kept = {name: link for name, link in before.links.items() if name not in gone}
    return added._replace(links={**kept, **added.links})


def _bridged(name: str, declared: model.Network, routed: Link, host: Mapping[str, Sequence[IPv4Interface]]) -> Link:
    own, bridge = IPv4Interface(declared.address), declared.bridge
    if bridge not in host:
        raise KeylessError(f"sandbox {name!r}, network.bridge: this host has no {bridge}. Create the bridge first.")
    if any(own.ip == each.ip for addresses in host.values() for each in addresses):
        raise KeylessError(f"sandbox {name!r}, network.address: {own.ip} is the host's. Choose a free address.")
    # pf does not see, on the jail's link, packets for an address that a member of the bridge carries.
    gateway = next((str(each.ip) for each in host[bridge] if each.ip in own.network), None)
    if gateway is None:
        raise KeylessError(
            f"sandbox {name!r}, network.address: {bridge} has no address in {own.network}. "
            "Put the host's address on the bridge itself, not on one of its members."
        )
    return Link("bridged", str(own.ip), own.network.prefixlen, gateway, routed.interface, routed.uid, bridge)
