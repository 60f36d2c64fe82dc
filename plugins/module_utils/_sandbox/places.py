"""Where a back end puts things."""

from typing import NamedTuple


class Places(NamedTuple):
    """Where things are, seen from inside the sandbox."""

    home: str
    workspace: str
    config: str
    ssh_key: str
    tools: str
    node: str
    arch: str
    gate: str
    egress_port: int
    model_port: int
    # How ssh gets through the gate.
    tunnel: str = "socat - PROXY:{gate}:%h:%p,proxyport={port}"
