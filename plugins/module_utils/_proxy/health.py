"""Wait until the proxy serves, or say why it does not."""

from __future__ import annotations

import http.client
import json
import os
import ssl
import time
from dataclasses import dataclass
from typing import Any

from .._base import listeners
from .._base.errors import KeylessError
from .._systems.services import lifecycle
from .._systems.services.spec import Service
from . import layout

_START_SECONDS = 300


@dataclass(frozen=True)
class Endpoint:
    listen: str
    port: int
    tls: bool

    def get(self, path: str, key: str = "") -> dict[str, Any]:
        host = listeners.local_address(self.listen)
        connection = http.client.HTTPConnection(host, self.port, timeout=10)
        if self.tls:
            context = ssl.create_default_context(cafile=str(layout.CERTIFICATE))
            connection = http.client.HTTPSConnection(host, self.port, timeout=10, context=context)
        try:
            connection.request("GET", path, headers={"Authorization": f"Bearer {key}"} if key else {})
            response = connection.getresponse()
            if response.status != 200:
                raise KeylessError(f"{path} answers {response.status}")
            return dict(json.load(response))
        except (OSError, http.client.HTTPException, ValueError, TypeError) as error:
            raise KeylessError(f"{path} does not answer: {error}") from error
        finally:
            connection.close()

    def get_as_master(self, path: str) -> dict[str, Any]:
        return self.get(path, layout.MASTER_KEY.read_text().strip())


def require_free(listen: str, port: int) -> None:
    try:
        listeners.require_free(listen, port)
    except OSError as error:
        raise KeylessError(
            f"The proxy cannot listen on {listen}, port {port}: {os.strerror(error.errno or 0)}. "
            "Change keyless_proxy_listen or keyless_proxy_port, or stop the program that is there."
        ) from error


def wait_until_ready(endpoint: Endpoint) -> dict[str, Any]:
    """The guard's report."""
    manager, service = lifecycle.manager(), Service(layout.PROXY)
    pid = manager.pid(service)
    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            if endpoint.get("/health/readiness").get("db") == "connected":
                return endpoint.get_as_master("/keyless/guard")
            problem = "its database is not connected"
        except KeylessError as error:
            problem = str(error)
        if time.monotonic() > deadline:
            raise KeylessError(
                f"The proxy is not ready after {_START_SECONDS} s: {problem}. See {manager.log_hint(service)}."
            )
        time.sleep(2)
        if pid is None or manager.pid(service) != pid:
            raise KeylessError(f"The proxy stopped before it was ready. See {manager.log_hint(service)}.")
