"""Each sandbox's share of the gate's connections. Squid counts them by the address that they come from."""

from __future__ import annotations

from collections.abc import Iterator

from .._base import system

#: Open at once, on both ports together.
CONNECTIONS = 256
# These are still accepted, so that a request on one can be told why it is refused.
_SPARE = 32


def source_address(egress_port: int) -> str:
    """Where a sandbox on Linux calls from. All of 127.0.0.0/8 is loopback there."""
    return "127.1.{}.{}".format(*divmod(egress_port, 256))


def squid_lines() -> Iterator[str]:
    if system.NAME == "macos":
        # Every sandbox calls from 127.0.0.1, so one limit would be shared by all, and by `keyless` itself.
        # The launchers count there instead.
        yield from ("max_filedescriptors 8192", "client_db off")
        return
    # A tunnel takes two. Squid settles for fewer where the system allows no more.
    yield "max_filedescriptors 65536"
    # It closes one more as it accepts it, so this also holds for those that never send a request.
    yield f"client_ip_max_connections {CONNECTIONS + _SPARE - 1}"
    yield f"acl over_share maxconn {CONNECTIONS}"
    yield "http_access deny over_share too_many_connections"
