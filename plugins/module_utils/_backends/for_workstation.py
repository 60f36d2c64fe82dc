"""Apart from choice.py, so that Ansible does not pack the jails' code into a workstation's module."""

from __future__ import annotations

from .._base import system
from .._base.errors import KeylessError
from .._sandbox.backend import Backend


def for_workstation() -> Backend:
    if system.NAME == "freebsd":
        raise KeylessError("The role workstation_sandbox is for Linux and macOS. On FreeBSD, use agent_jail.")
    if system.NAME == "macos":
        from .seatbelt.backend import Seatbelt

        return Seatbelt()
    from .srt.backend import Srt

    return Srt()
