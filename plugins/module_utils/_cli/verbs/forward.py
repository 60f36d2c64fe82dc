"""`keyless forward`."""

import argparse
import re
import sys

from ..._backends.choice import for_this_host
from ..._base.errors import KeylessError
from ..._gate import store as gate_store
from ..._model.rules import PORT_SPAN
from ..._sandbox.live.forwarding import ADDRESS, Forwarder
from ..output import remark, say
from ..verb import NAME, Verb, argument


def _ports(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"([0-9]{1,5})(?::([0-9]{1,5}))?", text)
    on_host, inside = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
    if not (on_host < 65536 and 0 < inside < 65536):
        raise argparse.ArgumentTypeError(f"{text!r} is not a port such as 5173, or two such as 8080:5173")
    return on_host, inside


def forward(options: argparse.Namespace) -> int:
    backend, name, (on_host, inside) = for_this_host(), options.name, options.ports
    backend.require_forwardable(name, inside)
    if 0 <= on_host - gate_store.load_roster().base_port < PORT_SPAN:
        raise KeylessError(f"Port {on_host} is kept for the gate. Take another, as in 8080:{inside}.")
    if not (backend.lives_on or backend.forwards_ports) and on_host == inside:
        say(f"Port {inside} of {name} is at {ADDRESS}:{inside} already, since it has this Mac's network.")
        return 0
    with Forwarder(backend, name, on_host, inside) as forwarder:
        say(f"Port {inside} of {name} is at {ADDRESS}:{forwarder.server_address[1]}, until Ctrl-C.")
        sys.stdout.flush()
        if not backend.usage(name).running:
            remark(f"Nothing runs in {name} yet. Start your server in another terminal.")
        return forwarder.serve()


VERB = Verb(
    forward,
    "show a port of a sandbox at this host's loopback",
    [NAME, argument("ports", metavar="PORT[:PORT]", type=_ports, help="the host's, and the sandbox's if it differs")],
    ["alpha 5173", "alpha 8080:5173", "alpha 0:5173"],
    "With 0 it takes a free port. Every account on this host can connect to it.",
)
