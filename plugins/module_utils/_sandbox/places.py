"""Where a back end puts things."""

from typing import Literal, NamedTuple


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
    #: The address that it has besides loopback, if any.
    address: str = ""
    #: Its own, or the host's. Of the host's, listed ports can be opened to it ("shared") or cannot ("closed").
    loopback: Literal["own", "shared", "closed"] = "own"
