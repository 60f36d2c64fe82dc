"""Ask the proxy what a sandbox has spent, with that sandbox's own key."""

from __future__ import annotations

import contextlib
import http.client
import json
import socket
import ssl

from .._base.errors import KeylessError
from .._model.host import Upstream

_SECONDS = 10


class Unreachable(KeylessError):
    """Asking for another key would fail in the same way."""


def _connect(upstream: Upstream) -> socket.socket:
    plain = socket.create_connection((upstream.address, upstream.port), _SECONDS)
    if not upstream.tls:
        return plain
    context = ssl.create_default_context(cadata=upstream.certificate or None)
    return context.wrap_socket(plain, server_hostname=upstream.certificate_name)


def dollars(upstream: Upstream, key: str) -> float:
    with contextlib.closing(http.client.HTTPConnection(upstream.address, upstream.port)) as connection:
        try:
            connection.sock = _connect(upstream)
            connection.request("GET", "/key/info", headers={"Authorization": f"Bearer {key}"})
            response = connection.getresponse()
            body = response.read(1 << 20)
        except (OSError, http.client.HTTPException) as error:
            raise Unreachable(f"The proxy at {upstream.address}:{upstream.port} does not answer: {error}") from error
    try:
        return float(json.loads(body)["info"]["spend"])
    except (ValueError, KeyError, TypeError):
        raise KeylessError(
            f"The proxy does not tell this key's spend (HTTP {response.status}). Run site.yml."
        ) from None
