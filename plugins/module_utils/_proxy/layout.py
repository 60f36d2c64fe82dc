"""The proxy's accounts, services and paths."""

from __future__ import annotations

import pwd
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base import roots, system
from .._base.errors import KeylessError
from .._systems import runtimes
from .._systems.macos import homebrew

# Each is the name of an account, of its group and of its service.
PROXY = "keyless-proxy"
POSTGRES = "keyless-postgres"
OLLAMA = "keyless-ollama"

PROGRAMS = roots.PROGRAMS / "proxy"
RELEASES = PROGRAMS / "releases"
RUNTIME = runtimes.RUNTIMES / "proxy-python"

CONFIG = roots.CONFIG / "proxy"
LITELLM_CONFIG = CONFIG / "config.yaml"
ENVIRONMENT = CONFIG / "environment.json"
MASTER_KEY = CONFIG / "master.key"
CERTIFICATE = CONFIG / "tls.crt"
PRIVATE_KEY = CONFIG / "tls.key"
CERTIFICATE_RECEIPT = CONFIG / "tls.receipt"

HOME = roots.STATE / "proxy"
OLLAMA_HOME = roots.STATE / "ollama"
# These two outlive `state: absent`.
CLUSTER = roots.STATE / "postgres"
SALT_KEY = roots.STATE / "proxy-salt.key"


@dataclass(frozen=True)
class Platform:
    postgres_root: Path
    postgres_bin: str
    postgres_package: str


_PLATFORMS = {"linux": Platform(Path("/usr/lib/postgresql"), "{version}/bin", "postgresql-{version}")}


def platform() -> Platform:
    if system.NAME == "macos":
        return Platform(homebrew.prefix() / "opt", "postgresql@{version}/bin", "postgresql@{version}")
    if system.NAME not in _PLATFORMS:
        raise KeylessError(f"The proxy cannot be installed on {system.NAME}. Use a Linux host or a Mac.")
    return _PLATFORMS[system.NAME]


def as_account(name: str) -> dict[str, Any]:
    """Options for `run`."""
    account = pwd.getpwnam(name)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": [], "cwd": "/"}
