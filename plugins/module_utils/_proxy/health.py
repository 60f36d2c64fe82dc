"""Wait until the proxy serves, or say why it does not."""

from __future__ import annotations

import ssl
import time
from typing import Any

from .._base import http, listeners
from .._base.changes import Run
from .._base.errors import KeylessError
from .._systems.litellm import retirement
from .._systems.services import lifecycle
from .._systems.services.spec import Service
from . import layout
from .settings import Settings

_START_SECONDS = 300


def _get(settings: Settings, path: str, as_master: bool = True) -> dict[str, Any]:
    login = f"Bearer {layout.MASTER_KEY.read_text().strip()}" if as_master else ""
    tls = ssl.create_default_context(cafile=str(layout.CERTIFICATE)) if settings.tls else None
    try:
        reply = http.request(
            listeners.local_address(settings.listen), settings.port, path, authorization=login, tls=tls
        )
    except http.NoAnswer as error:
        raise KeylessError(f"{path} does not answer: {error}") from error
    if reply.status != 200:
        raise KeylessError(f"{path} answers {reply.status}")
    if (answer := reply.json()) is None:
        raise KeylessError(f"{path} answers with no JSON object")
    return answer


def warn_of_retirements(run: Run, settings: Settings) -> None:
    for _name, warning in retirement.warnings(_get(settings, retirement.ROUTE)):
        run.warn(warning)


def wait_until_ready(settings: Settings) -> None:
    """Ready means that the database is connected and the guard is loaded."""
    manager, service = lifecycle.manager(), Service(layout.PROXY)
    pid = manager.pid(service)
    deadline = time.monotonic() + _START_SECONDS
    while True:
        try:
            if _get(settings, "/health/readiness", as_master=False).get("db") == "connected":
                _get(settings, "/keyless/guard")
                return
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
