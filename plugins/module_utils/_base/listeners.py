"""Whether a service listens on a port, or will be able to."""

from __future__ import annotations

import errno
import os
import socket

from . import system


def local_address(listen: str) -> str:
    """Where this host reaches a server that listens on `listen`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen, listen)


def _family(address: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in address else socket.AF_INET


def is_listening(address: str, port: int) -> bool:
    with socket.socket(_family(address)) as client:
        client.settimeout(5)
        return client.connect_ex((local_address(address), port)) == 0


def require_free(address: str, port: int) -> None:
    """Raises OSError. With port 0, only the address is tried."""
    socket.create_server((address, port), family=_family(address)).close()
    # On a Mac, root may bind one address beside a listener on all of them, and a service's account may not.
    if port and system.NAME == "macos" and is_listening(address, port):
        raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))


def datagram_receiver(address: str, port: int) -> socket.socket:
    """One that is shown to hear this host. Raises OSError."""
    receiver = socket.socket(_family(address), socket.SOCK_DGRAM)
    receiver.bind((address, port))
    receiver.settimeout(5)
    receiver.sendto(b"control", (local_address(address), receiver.getsockname()[1]))
    receiver.recv(16)
    return receiver
