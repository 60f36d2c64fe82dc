"""Whether a service will be able to listen on a port."""

from __future__ import annotations

import errno
import os
import socket

from . import _platform


def local_address(listen: str) -> str:
    """Where this host reaches a server that listens on `listen`."""
    return {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(listen, listen)


def require_free(address: str, port: int) -> None:
    """Raises OSError. With port 0, only the address is tried."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    socket.create_server((address, port), family=family).close()
    if port and _platform.NAME == "macos":
        # There root may bind one address beside a listener on all of them, and a service's account may not.
        with socket.socket(family) as client:
            client.settimeout(5)
            if client.connect_ex((local_address(address), port)) == 0:
                raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE))
