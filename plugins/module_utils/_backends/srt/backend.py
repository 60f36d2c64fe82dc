"""Sandboxes on Linux: srt, inside a file system that bubblewrap builds."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from ..._base.errors import KeylessError
from ..._sandbox.backend import Grant, Provisioner, declared_grants
from ..workstation import binds
from ..workstation.backend import Workstation
from . import joining

if TYPE_CHECKING:
    from ..._base.changes import Run
    from ..._model.host import Host
    from ..._sandbox.checks import Boundary


class Srt(Workstation):
    forwards_ports = True
    started = staticmethod(joining.started)

    def held(self, name: str) -> AbstractContextManager[Callable[[], bool]]:
        from . import live

        return live.held(name)

    def require_forwardable(self, name: str, port: int) -> None:
        from .view import PLACES

        self.settings.ready(name)
        if port in (PLACES.egress_port, PLACES.model_port):
            raise KeylessError(f"Port {port} of {name} leads to its gate. Give your server another.")

    def networks(self, name: str) -> Iterator[None]:
        from . import live

        return live.networks(name)

    def provisioner(self, host: Host, run: Run) -> Provisioner:
        from .provisioner import SrtProvisioner

        return SrtProvisioner(host, run)

    def boundary(self, name: str) -> Boundary:
        from . import boundary

        return boundary.boundary(name)

    def memory_used(self, name: str) -> int:
        from . import cgroups

        return cgroups.memory_used(name) or super().memory_used(name)

    def grants(self, name: str) -> list[Grant]:
        from . import system_files, view

        launch, etc = self.settings.find(name), (f"/etc/{file}" for file in system_files.etc_files(name, 0, 0, ""))
        return [
            *(
                Grant(path, False, "the system")
                for path in (*system_files.host_paths(), "/dev", "/proc", view.PLACES.config, *etc)
            ),
            Grant(os.devnull, True, "the system"),
            Grant(view.PLACES.home, True, "its own home"),
            Grant("/tmp", True, "its own temporary directory", apart=True),
            *declared_grants(launch.sandbox, view.PLACES.workspace),
            *(Grant(path, False, "programs on the host obey this file") for path in binds.guarded_paths(launch.binds)),
        ]
