"""Loopback means two things in a sandbox: its own servers, and the ports of the host that `egress` lists.

Clients cannot be told to take the gate for one port of an address only, and Go and Java never take it for loopback.
So all of them connect directly, and the listed ports are made to answer there.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._model import egress
from .._model.egress import Destination
from .._model.sandbox import Sandbox
from .places import Places

VARIABLE = "KEYLESS_HOST_PORTS"
PROGRAM = "host_ports.py"
_FIRST_UNPRIVILEGED = 1024
_USUAL = ("localhost", "127.0.0.1", "::1")
RANGE = "127.0.0.0/8"
# For clients that know no ranges.
_FIRST_OF_THE_RANGE = (*(f"127.0.0.{number}" for number in range(2, 10)), "127.0.1.1")


def host_ports(sandbox: Sandbox, places: Places) -> list[Destination]:
    """The listed ports of the host's loopback that ordinary clients reach."""
    listed = [each for each in sandbox.egress if egress.is_loopback(each.host)]
    if places.loopback != "own":
        return listed if places.loopback == "shared" else []
    taken = {places.egress_port, places.model_port} if egress.is_loopback(places.gate) else set()
    taken |= {each.port for each in sandbox.ports}
    return [
        each
        for each in listed
        if each.port >= _FIRST_UNPRIVILEGED and each.port not in taken
        # `localhost` stands for both of its addresses, whichever the host's server has.
        if each.host not in _USUAL[1:] or Destination("localhost", each.port) not in listed
    ]


def environment(sandbox: Sandbox, places: Places) -> dict[str, str]:
    ports = ",".join(egress.authority(*each) for each in host_ports(sandbox, places))
    return {
        **({VARIABLE: ports, "KEYLESS_GATE": f"{places.gate}:{places.egress_port}"} if ports else {}),
        **({"KEYLESS_ADDRESS": places.address} if places.address else {}),
    }


def host_ports_in(env: Mapping[str, str]) -> list[Destination]:
    pairs = (each.rpartition(":") for each in env.get(VARIABLE, "").split(",") if each)
    return [Destination(host.strip("[]"), int(port)) for host, _colon, port in pairs]


def for_the_relay(env: Mapping[str, str]) -> dict[str, str]:
    """What _inside/host_ports.py needs. Empty if no port is listed."""
    return {name: env[name] for name in (VARIABLE, "KEYLESS_GATE") if VARIABLE in env}


def with_host_ports(argv: Sequence[str], env: Mapping[str, str], config: str) -> list[str]:
    """The command for a jail, where no program of ours runs before it."""
    return [*(("/usr/local/bin/python3", "-I", "-S", f"{config}/{PROGRAM}") if VARIABLE in env else ()), *argv]


def own_addresses(sandbox: Sandbox, places: Places) -> list[str]:
    """What clients reach without the gate. None of it hides a listed host that only the gate leads to."""
    direct = host_ports(sandbox, places)
    behind = [each.host for each in sandbox.egress if each not in direct and each.host not in _USUAL]
    more = ["0.0.0.0", "::"]
    if places.loopback == "own":
        more += [sandbox.name, places.address, *_FIRST_OF_THE_RANGE]
        more += [] if any(map(egress.is_loopback, behind)) else [RANGE]
    # Clients take each entry for a suffix: a sandbox named `dev` would lose pkg.go.dev.
    kept = (each for each in more if each and not any(host.endswith(each) for host in behind))
    return list(dict.fromkeys([*_USUAL, places.gate, *kept]))
