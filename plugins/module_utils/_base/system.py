"""Which system this code runs on."""

from __future__ import annotations

import platform

NAME = {"Darwin": "macos", "FreeBSD": "freebsd"}.get(platform.system(), "linux")


def node_arch() -> str:
    """The processor, as Node and npm's packages name it."""
    return {"amd64": "x64", "x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
