"""One HTTP exchange. It follows no redirect and uses no proxy, so a credential goes to one place."""

from __future__ import annotations

import contextlib
import http.client
import json
import ssl
from collections.abc import Mapping
from typing import Any, NamedTuple

from .errors import KeylessError


class NoAnswer(KeylessError):
    """It has the text of its `__cause__`. The caller says who did not answer."""


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self) -> dict[str, Any] | None:
        """None unless the body is a JSON object."""
        try:
            document = json.loads(self.body)
        except ValueError:
            return None
        return document if isinstance(document, dict) else None


def request(
    host: str,
    port: int,
    path: str,
    body: Mapping[str, Any] | None = None,
    *,
    method: str = "",
    authorization: str = "",
    tls: ssl.SSLContext | None = None,
    certificate_name: str = "",
    seconds: float = 10,
    most_bytes: int | None = None,
) -> Reply:
    """GET, or POST `body` as JSON. The certificate must be for `certificate_name`, by default the host."""
    headers = {"Authorization": authorization} if authorization else {}
    headers.update({} if body is None else {"Content-Type": "application/json"})
    try:
        with contextlib.closing(http.client.HTTPConnection(host, port, timeout=seconds)) as connection:
            connection.connect()
            if tls:
                connection.default_port = http.client.HTTPS_PORT  # The Host header leaves this one out.
                connection.sock = tls.wrap_socket(connection.sock, server_hostname=certificate_name or host)
            usual, payload = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
            connection.request(method or usual, path, payload, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read(most_bytes))
    except (OSError, http.client.HTTPException, UnicodeError) as error:
        raise NoAnswer(str(error)) from error
