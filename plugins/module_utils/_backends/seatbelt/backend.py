"""Sandboxes on a Mac: a Seatbelt profile, which we write or srt does."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..._base import roots
from ..._base.errors import KeylessError
from ..._gate import register
from ..._sandbox.backend import Grant, Provisioner, declared_grants
from ..._systems.seatbelt import baseline
from ..workstation import store
from ..workstation.backend import Workstation
from . import confinement, launcher

if TYPE_CHECKING:
    from ..._base.changes import Run
    from ..._model.host import Host
    from ..._sandbox.checks import Boundary


class Seatbelt(Workstation):
    forwards_ports = False
    started = staticmethod(launcher.started)
    held = staticmethod(launcher.held)

    def require_forwardable(self, name: str, port: int) -> None:
        if port not in self.settings.ready(name).ports:
            remedy = "A copy has none." if register.has(name) else f"Add {port}, and run site.yml."
            raise KeylessError(f"On a Mac, {name} can listen only on its `ports`. {remedy}")

    def networks(self, name: str) -> Iterator[None]:
        """It has the Mac's own."""
        yield

    def provisioner(self, host: Host, run: Run) -> Provisioner:
        from .provisioner import SeatbeltProvisioner

        return SeatbeltProvisioner(host, run)

    def boundary(self, name: str) -> Boundary:
        from . import boundary

        return boundary.boundary(name)

    def grants(self, name: str) -> list[Grant]:
        launch = self.settings.find(name)
        declared = declared_grants(launch.sandbox, launcher.mac_of(launch).workspace)
        return [
            *(Grant(path, False, "the system") for path in (*baseline.READ_TREES, str(roots.TOOLS))),
            Grant(os.devnull, True, "the system"),
            Grant(os.path.realpath(store.home(name)), True, "its own home"),
            Grant(os.path.realpath(confinement.temporary(name)), True, "its own temporary directory"),
            # Each has the same path inside as on the host.
            *(Grant(os.path.realpath(one.inside), one.writable, one.rule) for one in declared),
            *(Grant(path, False, "programs on the host obey this file") for path in confinement.guarded_paths(launch)),
        ]
