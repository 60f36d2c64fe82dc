"""Hosts and addresses. The declaration, the gate and the probes all ask here."""

from __future__ import annotations

import ipaddress
from collections.abc import Iterable
from typing import NamedTuple, Union

Address = Union[ipaddress.IPv4Address, ipaddress.IPv6Address]
Network = Union[ipaddress.IPv4Network, ipaddress.IPv6Network]

# Connecting to 0.0.0.0 or :: reaches this host too.
THIS_HOST = [ipaddress.ip_network(text) for text in ("0.0.0.0/8", "127.0.0.0/8", "::/127")]
# A listed name opens none of these by itself. 100.64/10 is where Tailscale and some clouds' metadata live.
INTERNAL = THIS_HOST + [
    ipaddress.ip_network(text)
    for text in (
        *("10.0.0.0/8", "100.64.0.0/10", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3"),
        *("fc00::/7", "fe80::/9", "ff00::/8"),
    )
]


class Destination(NamedTuple):
    """In `egress`, `host` is a name, `*.name` for every name below it, or an address."""

    host: str
    port: int

    def covers(self, host: str, port: int) -> bool:
        """Whether it lists a request for this host and port, before any name is resolved."""
        name = str(as_address(host) or host.lower().rstrip("."))
        return self.port == port and (name.endswith(self.host[1:]) if self.host.startswith("*.") else name == self.host)


def authority(host: str, port: object) -> str:
    return f"[{host}]:{port}" if ":" in host and not host.startswith("[") else f"{host}:{port}"


def as_address(host: str) -> Address | None:
    try:
        address = ipaddress.ip_address(host[1:-1] if host.startswith("[") and host.endswith("]") else host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def is_loopback(host: str) -> bool:
    address = as_address(host)
    return address.is_loopback if address else host == "localhost"


def is_this_host(address: Address) -> bool:
    return any(address in network for network in THIS_HOST)


def is_internal(address: Address) -> bool:
    return any(address in network for network in INTERNAL)


def internal_except(addresses: Iterable[Address]) -> list[Network]:
    networks = list(INTERNAL)
    for address in addresses:
        single = ipaddress.ip_network(address)
        networks = [
            part
            for network in networks
            for part in (network.address_exclude(single) if address in network else [network])  # type: ignore[arg-type]
        ]
    return networks
