"""The `keyless` command's back end on Linux."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .._backends.srt.launcher import started
from .._backends.workstation import store
from .._gate import brake

if TYPE_CHECKING:
    from .._sandbox.checks import Boundary

__all__ = ["boundary", "present_names", "started"]


def present_names() -> list[str]:
    launches = (store.load_launch(name) for name in store.names_in(store.CONFIG))
    return [launch.name for launch in launches if launch and launch.state == "present" and not brake.is_on(launch.name)]


def boundary(name: str) -> Boundary:
    # Imported late, to keep it out of the start-up time of `run`.
    from .._backends.srt import boundary as own

    return own.boundary(name)
