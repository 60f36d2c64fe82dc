"""The `keyless` command's back end on FreeBSD."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._backends.jail import store
from .._backends.jail.launcher import started
from .._gate import brake

if TYPE_CHECKING:
    from .._sandbox.checks import Boundary

__all__ = ["boundary", "present_names", "started"]


def present_names() -> list[str]:
    launches = filter(None, map(store.load_launch, store.names()))
    return [launch.name for launch in launches if launch.state == "present" and not brake.is_on(launch.name)]


def boundary(name: str) -> Boundary:
    # Imported late, to keep it out of the start-up time of `run`.
    from .._backends.jail import boundary as own

    return own.boundary(name)
