"""LiteLLM's service, and the files that it reads as it starts."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path

from .._base import files, listeners
from .._base.changes import Run
from .._base.errors import KeylessError
from .._base.files import Entry
from .._systems.services import lifecycle
from .._systems.services.spec import Service
from . import certificate, cluster, config, kept_keys, layout
from .release import BYTECODE, Release
from .settings import Settings


def ensure(run: Run, settings: Settings, release: Release, sources: Mapping[str, str]) -> None:
    service = _service(settings, release)
    _require_port(settings, service)
    entries = _configuration(settings, release, sources)
    layout.write(run, entries)
    pending = {entry.path: entry.text or "" for entry in entries}
    pending[release.root / "serve.py"] = sources["serve.py"]
    pending[layout.CERTIFICATE] = certificate.ensure(run, settings)
    lifecycle.ensure(run, service, pending)


def _service(settings: Settings, release: Release) -> Service:
    script = release.root / "serve.py"
    command = [str(release.python), str(script), str(layout.ENVIRONMENT), f"--config={layout.LITELLM_CONFIG}"]
    # Longer than a gate keeps an idle connection, so that it never sends a request into one that is closing.
    command += [f"--host={settings.listen}", f"--port={settings.port}", "--keepalive_timeout=120"]
    if settings.tls:
        command += [f"--ssl_certfile_path={layout.CERTIFICATE}", f"--ssl_keyfile_path={layout.PRIVATE_KEY}"]
    plugins = (layout.CONFIG / name for name in layout.PLUGINS)
    return Service(
        layout.PROXY,
        command,
        user=layout.PROXY,
        description="The keyless proxy (LiteLLM)",
        environment={"HOME": str(layout.HOME), "PYTHONPYCACHEPREFIX": str(BYTECODE), "PYTHONUNBUFFERED": "1"},
        watch=[script, layout.LITELLM_CONFIG, layout.ENVIRONMENT, *plugins, layout.CERTIFICATE],
        after=[layout.POSTGRES],  # So that it can write its last spend at shutdown.
    )


def _require_port(settings: Settings, service: Service) -> None:
    """Before anything is replaced. A running proxy may hold the port itself, so then only the address is tried."""
    held = f" --port={settings.port}" in (files.read_text(service.script) or "") and lifecycle.manager().pid(service)
    try:
        listeners.require_free(settings.listen, 0 if held else settings.port)
    except OSError as error:
        raise KeylessError(
            f"The proxy cannot listen on {settings.listen}, port {settings.port}: {os.strerror(error.errno or 0)}. "
            "Change keyless_proxy_listen or keyless_proxy_port, or stop the program that is there."
        ) from error


def _configuration(settings: Settings, release: Release, sources: Mapping[str, str]) -> list[Entry]:
    master_key, salt_key = _stored_or_new_key(layout.MASTER_KEY), _stored_or_new_key(layout.SALT_KEY)
    models, database_url = kept_keys.filled_in(settings.models), settings.database_url or cluster.URL
    variables = config.environment(models, master_key, salt_key, database_url, str(release.engine), settings.redis_url)
    return [
        Entry(layout.MASTER_KEY, master_key + "\n", 0o600, secret=True),
        Entry(layout.SALT_KEY, salt_key + "\n", 0o600, secret=True),
        Entry(layout.ENVIRONMENT, variables, 0o640, group=layout.PROXY, secret=True),
        Entry(layout.LITELLM_CONFIG, config.litellm_config(models, bool(settings.redis_url)), 0o640, 0, layout.PROXY),
        *(Entry(layout.CONFIG / name, sources[name]) for name in layout.PLUGINS),
    ]


def _stored_or_new_key(path: Path) -> str:
    key = (files.read_text(path) or "").strip() or f"sk-{secrets.token_hex(32)}"
    if not re.fullmatch("sk-[!-~]{29,}", key):
        raise KeylessError(
            f"{path} must hold one key of 32 characters or more that begins with sk-. Restore or delete it."
        )
    return key
