"""Ask the proxy what a sandbox has spent, with that sandbox's own key."""

from __future__ import annotations

import ssl
from collections.abc import Mapping
from typing import Any

from .._base import http
from .._base.errors import KeylessError
from .._model.host import Upstream


class Unreachable(KeylessError):
    """Asking for another key would fail in the same way."""


def ask(
    upstream: Upstream, key: str, path: str, body: Mapping[str, Any] | None = None, most_bytes: int = 1 << 20
) -> http.Reply:
    """Always with GET."""
    try:
        return http.request(
            upstream.address,
            upstream.port,
            path,
            body,
            method="GET",
            authorization=f"Bearer {key}",
            tls=ssl.create_default_context(cadata=upstream.certificate or None) if upstream.tls else None,
            certificate_name=upstream.certificate_name,
            most_bytes=most_bytes,
        )
    except (http.NoAnswer, ssl.SSLError) as error:
        raise Unreachable(f"The proxy at {upstream.address}:{upstream.port} does not answer: {error}") from error


def dollars(upstream: Upstream, key: str) -> float:
    response = ask(upstream, key, "/key/info")
    try:
        return float((response.json() or {})["info"]["spend"])
    except (ValueError, KeyError, TypeError):
        raise KeylessError(
            f"The proxy does not tell this key's spend (HTTP {response.status}). Run site.yml."
        ) from None
