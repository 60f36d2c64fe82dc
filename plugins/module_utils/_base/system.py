"""Which system this code runs on."""

from __future__ import annotations

import os
import platform

NAME = {"Darwin": "macos", "FreeBSD": "freebsd"}.get(platform.system(), "linux")


def systemd_is_running() -> bool:
    return os.path.isdir("/run/systemd/system")


def node_arch() -> str:
    """The processor, as Node and npm's packages name it."""
    return {"amd64": "x64", "x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
