"""The only place that chooses among the back ends."""

from __future__ import annotations

from .._base import system
from .._sandbox.backend import Backend


def for_this_host() -> Backend:
    # Only one is imported, since imports are much of the time that `keyless run` takes.
    if system.NAME == "freebsd":
        from .jail.backend import Jails

        return Jails()
    if system.NAME == "macos":
        from .seatbelt.backend import Seatbelt

        return Seatbelt()
    from .srt.backend import Srt

    return Srt()
