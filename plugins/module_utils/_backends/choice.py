"""With for_workstation.py, the only place that chooses among the back ends."""

from __future__ import annotations

from .._base import system
from .._sandbox.backend import Backend
from .for_workstation import for_workstation


def for_this_host() -> Backend:
    # Only one is imported, since imports are much of the time that `keyless run` takes.
    if system.NAME == "freebsd":
        from .jail.backend import Jails

        return Jails()
    return for_workstation()
