"""The fields that open a way round the gate: `network`, `ports` and `direct`."""

from __future__ import annotations

import ipaddress
import re

from .._base.errors import KeylessError
from . import values
from .read_egress import source_network
from .reader import Field
from .sandbox import Direct, Network, Port

MAX_DIRECT = 100
_interface = values.matching(r"[A-Za-z][A-Za-z0-9_.]{0,14}", "the name of an interface, such as bridge0")


def read_network(field: Field) -> Network | None:
    if field.is_empty or field.value == {}:
        return None
    field = field.mapping(("mode", "address", "bridge"), shorthand="mode")
    mode = field["mode"].read(values.one_of(("routed", "loopback", "bridged")), "routed")
    if mode == "bridged":
        address = field["address"].require(_address_on_lan, "address: 192.168.1.201/24")
        return Network(mode, address, field["bridge"].read(_interface, "bridge0"))
    for name in (name for name in ("address", "bridge") if not field[name].is_empty):
        field[name].complain(f"a {mode} jail gets its address by itself. Remove it, or use mode: bridged.")
    return Network(mode)


def _address_on_lan(value: object) -> str:
    text = values.line(value)
    try:
        address = ipaddress.IPv4Interface(text)
    except ValueError:
        address = None
    if address is None or address.ip in (address.network.network_address, address.network.broadcast_address):
        raise KeylessError(f"{text!r} is not an IPv4 address with its network's length. Write 192.168.1.201/24.")
    return str(address)


def read_ports(field: Field) -> tuple[Port, ...]:
    entries = (item.mapping(("port", "from"), shorthand="port") for item in field.items(split=True))
    return tuple(
        Port(each["port"].require(values.count(1, 65535), "port: 7888"), tuple(each["from"].each(source_network)))
        for each in entries
    )


def read_direct(field: Field) -> tuple[Direct, ...]:
    rules = sorted(field.each(_direct_rule))
    if len(rules) > MAX_DIRECT:
        field.complain(f"it has {len(rules)} entries. Keep to {MAX_DIRECT}, or use `egress`.")
    return tuple(rules)


def _direct_rule(value: object) -> Direct:
    text = values.line(value)
    parts = re.fullmatch(r"([0-9.]+):([0-9]+)(?:/(tcp|udp))?", text.lower())
    try:
        address = ipaddress.IPv4Address(parts[1] if parts else "")
    except ValueError:
        address = None
    if not parts or address is None or address.is_unspecified or address.is_multicast or address.is_reserved:
        raise KeylessError(
            f"{text!r} is not one IPv4 address and port. Write 192.168.1.5:5432, with /udp if you mean that. "
            "A name belongs in `egress`."
        )
    if address.is_loopback:
        raise KeylessError(f"{text!r} is the jail itself. Name another address of the host.")
    return Direct(str(address), values.count(1, 65535)(parts[2]), parts[3] or "tcp")
