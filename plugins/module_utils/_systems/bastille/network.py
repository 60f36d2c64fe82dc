"""A jail's network, as lines of jail.conf."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._base.errors import KeylessError
from . import jailconf
from .jailconf import append, assign

#: The interface group of the host's end of every link.
GROUP = "keyless"
#: The names that links have until they are renamed. They are apart from those that the kernel hands out.
NEW_LINKS = "epair2[0-9]{4}[ab]"
KEYS = ("ip4", "ip4.addr", "ip6", "ip6.addr", "ip_hostname", "interface", "vnet", "vnet.interface")


@dataclass(frozen=True)
class Network:
    """The modes `inherit` and `vnet` are only ever observed, on jails that others set up."""

    mode: str
    address: str | None = None
    gateway: str | None = None
    interface: str | None = None

    @property
    def is_vnet(self) -> bool:
        return self.mode in ("routed", "bridged", "vnet")

    @property
    def ip(self) -> str | None:
        return self.address.partition("/")[0] if self.address else None


def host_interface(name: str) -> str:
    """The host's end of the jail's link. It follows from the name alone, so firewall rules can come first."""
    fits = re.fullmatch(r"[A-Za-z0-9]{1,11}", name) and not name.startswith("bastille")
    return f"e0a_{name if fits else '_' + hashlib.sha256(name.encode()).hexdigest()[:10]}"


def parse(options: Mapping[str, Any]) -> Network:
    mode, interface = options["mode"], options.get("interface")
    allowed = {"none": (), "loopback": ("address", "interface"), "routed": ("address", "gateway")}
    for key in ("address", "gateway", "interface"):
        if options.get(key) and key not in allowed.get(mode, (key,)):
            raise KeylessError(f"network.{key} has no meaning in mode {mode}.")
    if mode == "none":
        return Network(mode)
    if interface and not re.fullmatch(r"[A-Za-z][A-Za-z0-9_.-]{0,14}", interface):
        raise KeylessError(f"network.interface: {interface!r} is not the name of an interface.")
    text = options.get("address") or ""
    if mode == "bridged" and not (interface and "/" in text):
        raise KeylessError("A bridged network needs `interface`, the bridge, and an address such as 192.0.2.10/24.")
    try:
        address = ipaddress.IPv4Interface(text if "/" in text or mode == "loopback" else f"{text}/31")
        gateway = ipaddress.IPv4Address(options["gateway"]) if options.get("gateway") else None
    except ValueError as error:
        raise KeylessError(f"network: address and gateway must be IPv4 addresses, not {dict(options)}.") from error
    subnet = address.network
    if mode == "loopback":
        if subnet.prefixlen != 32:
            raise KeylessError(f"network.address: a loopback jail takes a single address, not {text}.")
        return Network(mode, str(address.ip), None, interface)
    if mode == "routed" and gateway is None:
        if subnet.prefixlen != 31:
            raise KeylessError(f"network: {address} needs a gateway, the host's address. Only a /31 implies one.")
        gateway = ipaddress.IPv4Address(int(address.ip) ^ 1)
    if gateway is not None and (gateway not in subnet or gateway == address.ip):
        raise KeylessError(f"network.gateway: {gateway} must be another address of {subnet}.")
    if subnet.prefixlen < 31 and {address.ip, gateway} & {subnet.network_address, subnet.broadcast_address}:
        raise KeylessError(f"network: the first and the last address of {subnet} cannot be used.")
    return Network(mode, str(address), str(gateway) if gateway else None, interface)


def render(network: Network, name: str) -> list[str]:
    if network.mode == "none":
        return [assign("ip4", "disable"), assign("ip6", "disable")]
    if network.mode == "loopback":
        return [assign("ip4.addr", f"{network.interface}|{network.address}"), assign("ip6", "disable")]
    outer = host_interface(name)
    inner = outer.replace("e0a", "e0b", 1)
    if network.mode == "routed":
        prefix = str(network.address).partition("/")[2]
        attach = f"ifconfig {outer} inet {network.gateway}/{prefix} up group {GROUP}"
    else:
        attach = f"ifconfig {outer} up group {GROUP} && ifconfig {network.interface} addm {outer}"
    unit = 20_000 + int(hashlib.sha256(name.encode()).hexdigest(), 16) % 10_000
    # A failed start runs no stop hook, so its link may still be there.
    # The unit goes through a variable, since `bastille stop` rewrites a jail.conf that says `epairNUMBER create`.
    create = (
        f"ifconfig {outer} destroy 2>/dev/null; "
        f"link=$(unit={unit}; ifconfig epair$unit create 2>/dev/null || ifconfig epair create) && "
        f"ifconfig $link name {outer} >/dev/null && ifconfig ${{link%a}}b name {inner} >/dev/null"
    )
    return [
        assign("vnet"),
        assign("vnet.interface", inner),
        append("exec.prestart", create),
        append("exec.prestart", attach),
        assign("exec.start", "ifconfig lo0 inet 127.0.0.1/8 up"),
        # pf sends no reset for a packet whose checksum was left to the interface, so a refusal would be a timeout.
        append("exec.start", f"ifconfig {inner} inet {network.address} up -txcsum -txcsum6"),
        *([append("exec.start", f"route -q add default {network.gateway}")] if network.gateway else []),
        append("exec.poststop", f"ifconfig {outer} destroy 2>/dev/null || true"),
    ]


def observed(text: str) -> Network:
    """The network of a jail.conf."""
    values = jailconf.parameters(text)
    if values.get("vnet") in ((), ("new",)):
        ours = "\n".join(jailconf.sections(text).get("network", ()))
        address = re.search(r"ifconfig e0b_\w+ inet (\S+) up", ours)
        gateway = re.search(r"add default ([0-9.]+)", ours)
        bridge = re.search(r"ifconfig (\S+) addm ", ours)
        if not address:
            return Network("vnet")
        mode = "bridged" if bridge else "routed"
        return Network(mode, address[1], gateway[1] if gateway else None, bridge[1] if bridge else None)
    if values.get("ip4.addr"):
        interface, _unused, ip = values["ip4.addr"][0].rpartition("|")
        return Network("loopback", ip.partition("/")[0], None, interface or "".join(values.get("interface", ())))
    return Network("inherit" if values.get("ip4") == ("inherit",) or "ip_hostname" in values else "none")


def aliases(text: str) -> list[tuple[str, str, str]]:
    """The interface, family and address of each alias that jail(8) adds for a jail.conf."""
    values = jailconf.parameters(text)
    found = []
    for key, family in (("ip4.addr", "inet"), ("ip6.addr", "inet6")):
        for entry in values.get(key, ()):
            interface, _unused, address = entry.rpartition("|")
            found.append((interface or "".join(values.get("interface", ())), family, re.split("[/ ]", address)[0]))
    return [each for each in found if each[0]]
