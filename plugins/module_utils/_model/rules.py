"""The gate's rules. Each writes its own lines of squid.conf, decides a request as those do, and names its secrets.

So the configuration, `keyless why`, the ending of revoked connections and the masking of secrets cannot disagree.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from . import egress
from .egress import Address, Destination

PORT_SPAN = 1000
METER_HEADER = "X-Keyless-Meter"


class Request(NamedTuple):
    """One on the model port has no destination."""

    destination: Destination | None = None
    #: Where its name leads, as far as that is known.
    addresses: Sequence[Address] = ()


class Verdict(NamedTuple):
    #: "allowed", or the name of a refusal.
    decision: str
    #: The entry of `egress` that lists the host.
    listed: Destination | None = None
    #: The private address that is in the way.
    address: Address | None = None

    @property
    def is_allowed(self) -> bool:
        return self.decision == "allowed"


class Caller(NamedTuple):
    """The names of the ACLs that match one sandbox's requests, on each of its ports."""

    egress: str
    model: str


def acl(name: str, kind: str, values: Iterable[object]) -> Iterator[str]:
    # One value a line, since Squid limits a line's length.
    return (f"acl {name} {kind} {value}" for value in values)


class Reserved(NamedTuple):
    """The ports that no `egress` entry opens: the gate's own, and the proxy's."""

    base_port: int
    #: Where jails find the gate.
    gate_address: str = ""
    proxy: Destination | None = None

    def owner(self, host: str, port: int) -> str | None:
        host, address = host.lower().rstrip("."), egress.as_address(host)
        is_here = host in ("localhost", self.gate_address) or bool(address and egress.is_this_host(address))
        if is_here and self.base_port <= port < self.base_port + PORT_SPAN:
            return "gate"
        if self.proxy and port == self.proxy.port:
            is_proxy = host == self.proxy.host.lower() or (is_here and egress.is_loopback(self.proxy.host))
            return "proxy" if is_proxy else None
        return None

    def gate_lines(self) -> Iterator[str]:
        yield from acl("this_host", "dst", [*egress.THIS_HOST, *([self.gate_address] if self.gate_address else [])])
        yield f"acl gate_ports port {self.base_port}-{self.base_port + PORT_SPAN - 1}"
        yield "acl to_gate all-of gate_ports this_host"
        yield "acl reserved any-of to_gate"

    def proxy_lines(self) -> Iterator[str]:
        if self.proxy:
            host, port = self.proxy
            kind = "dst" if egress.as_address(host) else "dstdomain -n"
            yield f"acl proxy_port port {port}"
            yield "acl proxy_host any-of this_host" if egress.is_loopback(host) else f"acl proxy_host {kind} {host}"
            yield "acl to_proxy all-of proxy_port proxy_host"
            yield "acl reserved any-of to_proxy"


class Meter(NamedTuple):
    """On which the proxy counts a copy's spend, apart from that of its key."""

    name: str
    #: In dollars.
    cap: float | None = None


class Rule:
    def squid_lines(self, caller: Caller) -> Iterator[str]:
        raise NotImplementedError

    def decide(self, request: Request) -> Verdict | None:
        """None leaves it to the next rule."""
        raise NotImplementedError

    def secrets(self) -> Sequence[str]:
        return ()


@dataclass(frozen=True)
class Refusal(Rule):
    """Of all that is left on the model port, or on the egress port."""

    name: str
    of_models: bool

    def squid_lines(self, caller: Caller) -> Iterator[str]:
        yield f"http_access deny {caller.model if self.of_models else caller.egress} {self.name}"

    def decide(self, request: Request) -> Verdict | None:
        return Verdict(self.name) if (request.destination is None) == self.of_models else None


@dataclass(frozen=True)
class Models(Rule):
    """Model calls go to the proxy, with the sandbox's key."""

    key: str = field(repr=False)
    meter: Meter | None = field(default=None, repr=False)

    def squid_lines(self, caller: Caller) -> Iterator[str]:
        if self.meter and self.meter.cap is not None:
            # The key goes only with the cap, so a proxy that knows no caps refuses the call.
            stamp = f"{self.meter.name} {self.meter.cap:.12f} {self.key}"
            yield f'request_header_add {METER_HEADER} "{stamp}" {caller.model}'
        else:
            yield f'request_header_add Authorization "Bearer {self.key}" {caller.model}'
            if self.meter:
                yield f'request_header_add {METER_HEADER} "{self.meter.name}" {caller.model}'
        yield f"http_access allow {caller.model} allowed"

    def decide(self, request: Request) -> Verdict | None:
        return Verdict("allowed") if request.destination is None else None

    def secrets(self) -> Sequence[str]:
        return [self.key, *([self.meter.name] if self.meter else [])]


@dataclass(frozen=True)
class Hosts(Rule):
    """The hosts that are listed with one port."""

    port: int
    hosts: Sequence[str]
    reserved: Reserved

    def squid_lines(self, caller: Caller) -> Iterator[str]:
        """`-n` forbids a lookup. ACLs that resolve a name come only after one that found it listed."""
        prefix, addresses = f"{caller.egress}_{self.port}", self._addresses()
        wildcards = [host[1:].replace(".", r"\.") + "$" for host in self.hosts if host.startswith("*.")]
        names = [host for host in self.hosts if not host.startswith("*.") and not egress.as_address(host)]
        kinds = (
            ("name", "dstdomain -n", names),
            ("below", "dstdom_regex -n -i", wildcards),
            ("ip", "dst -n", addresses),
        )
        for suffix, kind, values in kinds:
            if values:
                yield from acl(f"{prefix}_{suffix}", kind, values)
                yield f"acl {prefix}_listed any-of {prefix}_{suffix}"
        internal = "internal"
        if any(map(egress.is_internal, addresses)):
            internal = f"{prefix}_internal"
            yield from acl(internal, "dst", egress.internal_except(addresses))
        yield f"acl {prefix} port {self.port}"
        listed = f"{caller.egress} {prefix} {prefix}_listed"
        yield f"http_access deny {listed} reserved reserved_port"
        yield f"http_access deny {listed} {internal} internal_address"
        yield f"http_access allow {listed} allowed"

    def decide(self, request: Request) -> Verdict | None:
        asked, entries = request.destination, (Destination(host, self.port) for host in self.hosts)
        listed = next((entry for entry in entries if asked and entry.covers(*asked)), None)
        if asked is None or listed is None:
            return None
        if any(self.reserved.owner(str(host), self.port) for host in (asked.host, *request.addresses)):
            return Verdict("reserved_port", listed)
        for address in request.addresses:
            if egress.is_internal(address) and address not in self._addresses():
                return Verdict("internal_address", listed, address)
        return Verdict("allowed", listed)

    def _addresses(self) -> list[Address]:
        return [address for address in map(egress.as_address, self.hosts) if address]


STOPPED = (Refusal("stopped", of_models=True), Refusal("stopped", of_models=False))


def policy(
    destinations: Sequence[Destination], key: str | None, reserved: Reserved, meter: Meter | None = None
) -> Sequence[Rule]:
    """A running sandbox's rules, in order. Without a key it calls no model."""
    ports = sorted({each.port for each in destinations})
    return (
        Refusal("no_models", of_models=True) if key is None else Models(key, meter),
        *(Hosts(port, [each.host for each in destinations if each.port == port], reserved) for port in ports),
        Refusal("unlisted_host", of_models=False),
    )


def decide(rules: Sequence[Rule], request: Request) -> Verdict:
    return next(verdict for rule in rules if (verdict := rule.decide(request)))
