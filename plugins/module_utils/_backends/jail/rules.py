"""The text of the pf anchors. Nothing here touches the host."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._model.sandbox import Direct, Port
from .links import INTERFACE, Link, Plan

DENY_ANCHOR = "keyless-deny"
OUTSIDER = "keyless-verify"


class Route(NamedTuple):
    """How the host reaches an address."""

    interface: str
    is_local: bool


Routes = Mapping[str, Route]


def for_jail(
    link: Link, plan: Plan, direct: Sequence[Direct] = (), ports: Sequence[Port] = (), routes: Routes | None = None
) -> str:
    """`routes` has an entry for each direct address and each source of a port."""
    render = _loopback if link.mode == "loopback" else _vnet
    lines = list(render(link, plan, direct, ports, routes or {}))
    # pf wants translation before filtering.
    return "".join(f"{line}\n" for line in sorted(lines, key=lambda line: not line.startswith(("nat", "rdr"))))


def is_forwarded(link: Link, route: Route) -> bool:
    return link.mode != "loopback" and not route.is_local and route.interface != link.bridge


def _to_gate(plan: Plan) -> str:
    return f"to {plan.gate} port {{ {plan.gate_ports[0]} {plan.gate_ports[1]} }}"


def _outside_sources(ports: Sequence[Port], routes: Routes) -> Iterator[tuple[int, str]]:
    return ((each.port, source) for each in ports for source in each.sources if not routes[source].is_local)


def _redirect(link: Link, port: int, source: str, interface: str) -> str:
    return f"rdr on {interface} inet proto tcp from {source} to ({interface}) port {port} -> {link.address}"


def _vnet(link: Link, plan: Plan, direct: Sequence[Direct], ports: Sequence[Port], routes: Routes) -> Iterator[str]:
    on, own, tag = f"on {link.interface}", link.address, f"KEYLESS_{link.uid}"
    yield f"pass in quick {on} inet proto tcp from {own} {_to_gate(plan)}"
    for address, port, protocol in direct:
        flow, way_out = f"inet proto {protocol} from {own} to {address} port {port}", routes[address].interface
        if is_forwarded(link, routes[address]):
            yield f"nat on {way_out} {flow} -> ({way_out}:0)"
        yield f"pass in quick {on} {flow} tag {tag}"
    if direct:
        # Not to another jail's link, whose own anchor decides.
        yield f"pass out quick on ! keyless tagged {tag}"
    for each in ports:
        yield f"pass out quick {on} inet proto tcp from {link.host} to {own} port {each.port}"
    sources = list(_outside_sources(ports, routes))
    if sources:
        # However wide a declared source is, it does not take in the other sandboxes.
        yield f"block return out log quick {on} inet from {plan.network}"
    for port, source in sources:
        way_in = routes[source].interface
        if link.mode == "routed":
            yield _redirect(link, port, source, way_in)
        # On a bridge, the packet comes in by a member.
        arrival = f"on {way_in}" if way_in != link.bridge else "on ! keyless"
        yield f"pass in quick {arrival} inet proto tcp from {source} to {own} port {port}"
        yield f"pass out quick {on} inet proto tcp from {source} to {own} port {port}"
    yield f"block return log quick {on} all"
    if link.mode == "bridged":
        # A broadcast reaches the host by the bridge, whatever becomes of it on the link.
        yield f"block return in log quick inet from {own}"


def _loopback(link: Link, plan: Plan, direct: Sequence[Direct], ports: Sequence[Port], routes: Routes) -> Iterator[str]:
    own, tag = link.address, f"KEYLESS_{link.uid}"
    for address, port, protocol in direct:
        flow, way_out = f"inet proto {protocol} from {own} to {address} port {port}", routes[address].interface
        if routes[address].is_local:
            yield f"pass quick {flow}"
        else:
            yield f"nat on {way_out} {flow} tag {tag} -> ({way_out}:0)"
    if direct:
        yield f"pass out quick tagged {tag}"
    # Translation comes before filtering and hides the source. This takes every packet before another rule can.
    yield f"nat on ! lo inet from {own} to any tag {tag}_SHUT -> {plan.gate}"
    # pf logs the translated source, so the log needs another sign of whose packet it was.
    yield f"block return log quick tagged {tag}_SHUT ridentifier {link.uid}"
    yield f"pass quick inet proto tcp from {own} {_to_gate(plan)}"
    # The jail's 127.0.0.1 is this address, where the host's daemons answer too. Only the agent's own servers may.
    yield f"pass out quick inet proto tcp from {own} to {own}"
    yield f"pass in quick inet proto tcp from {own} to {own} user {link.uid}"
    for port, source in _outside_sources(ports, routes):
        way_in = routes[source].interface
        yield _redirect(link, port, source, way_in)
        yield f"pass in quick on {way_in} inet proto tcp from {source} to {own} port {port} user {link.uid}"
    yield f"block return log quick inet from {own}"
    yield f"block return log quick inet to {own}"


def for_host(plan: Plan) -> str:
    """It comes after the sandboxes' anchors."""
    return (
        # The gate knows its callers by address, so it must hear from no one whose anchor has not vouched for that.
        f"block return in log quick inet proto tcp {_to_gate(plan)}\n"
        # Wide open, so that only a sandbox's own anchor can be what keeps it from there.
        f"pass quick on {plan.outsider(OUTSIDER).interface} all\n"
    )


def default_deny(sources: Sequence[str], ports: Sequence[int]) -> str:
    """No rule is `quick`, so the operator's own rules, which come later, have the last word."""
    origin = f"{{ {' '.join(sources)} }}" if sources else "any"
    return (
        "block drop in log all\n"
        "pass out all\n"
        f"pass on {{ lo0 {INTERFACE} }} all\n"
        "pass in inet proto udp from any port 67 to any port 68\n"
        "pass in inet6 proto icmp6 icmp6-type { routeradv neighbrsol neighbradv }\n"
        # pf may not have seen an open session begin.
        f"pass in proto tcp from {origin} to any port {{ {' '.join(map(str, ports))} }} flags any keep state (sloppy)\n"
    )
