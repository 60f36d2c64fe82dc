"""For `keyless verify`: Unix sockets of the host's that anybody may use, and the attempts to reach them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from socket import AF_UNIX, SOCK_DGRAM, SOCK_STREAM, socket

from .._base import system
from .checks import CLOSED, Check, fails_with


def staged(top: Path, seen_at: str, stack: ExitStack, errors: Sequence[str] = CLOSED) -> Check:
    """They lie in `top`, which the sandbox has at `seen_at`, until the stack closes."""
    label = f".verify-{os.urandom(4).hex()}"
    _listen(SOCK_STREAM, f"{top}/{label}", stack)
    _listen(SOCK_DGRAM, f"{top}/{label}d", stack)
    attempts = [("unix_socket", f"{seen_at}/{label}"), ("unix_datagram", f"{seen_at}/{label}d")]
    if system.NAME == "linux":
        _listen(SOCK_STREAM, f"\0{label}", stack)
        attempts.append(("unix_socket", f"@{label}"))
    refusals = [(each, fails_with(errors)) for each in attempts]
    return Check("Unix sockets", refusals, "its own sockets work", ("unix_socket",))


def _listen(kind: int, address: str, stack: ExitStack) -> None:
    """And show that it can be reached from outside the sandbox."""
    server = stack.enter_context(socket(AF_UNIX, kind))
    server.bind(address)
    if kind == SOCK_STREAM:
        server.listen()
    if address.startswith("/"):
        stack.callback(Path(address).unlink, missing_ok=True)
        os.chmod(address, 0o777)
    with socket(AF_UNIX, kind) as client:
        client.connect(address)
