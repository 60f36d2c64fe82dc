"""The `keyless` command's back end on Linux."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .. import _brake
from .._workstation import store
from .._workstation.launcher import started

if TYPE_CHECKING:
    from .checks import Boundary

__all__ = ["boundary", "present_names", "started"]


def present_names() -> list[str]:
    launches = (store.load_launch(name) for name in store.names_in(store.CONFIG))
    return [
        launch.name for launch in launches if launch and launch.state == "present" and not _brake.is_on(launch.name)
    ]


def boundary(name: str) -> Boundary:
    # Imported late, to keep it out of the start-up time of `run`.
    from . import linux_checks

    return linux_checks.boundary(name)
