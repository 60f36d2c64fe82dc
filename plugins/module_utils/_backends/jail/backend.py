"""Sandboxes as Bastille jails on FreeBSD. What `keyless run` does not need is imported late."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from ..._base import files
from ..._base.commands import run
from ..._base.locks import sandbox_lock
from ..._sandbox.backend import Grant, Provisioner, Reset, Snapshots, Usage, Warn, declared_grants
from ..._systems.bastille import kernel
from . import launcher, links, memory, store

if TYPE_CHECKING:
    from ..._base.changes import Run
    from ..._model.host import Host
    from ..._sandbox.checks import Boundary
    from ..._sandbox.work import Work
    from ..._systems.bastille.config import Config

_SYSTEM = ("/bin", "/etc", "/lib", "/libexec", "/sbin", "/usr/bin", "/usr/lib", "/usr/local", "/usr/share", "/dev")


class Jails:
    lives_on = True
    forwards_ports = False
    settings = store.SETTINGS
    started = staticmethod(launcher.started)
    networks = staticmethod(launcher.networks)

    def require_forwardable(self, name: str, port: int) -> None:
        self.settings.ready(name)

    def held(self, name: str) -> AbstractContextManager[Callable[[], bool]]:
        return nullcontext(lambda: True)

    @functools.cached_property
    def _config(self) -> Config:
        from ..._systems.bastille import config

        return config.read() if config.is_set_up() else config.Config()

    @property
    def snapshots(self) -> Snapshots:
        from . import snapshots

        return snapshots

    def provisioner(self, host: Host, run: Run) -> Provisioner:
        from .provisioner import JailProvisioner

        return JailProvisioner(host, self._config, run)

    def work(self, name: str) -> Work:
        from . import home

        return home.work_of(name, self._config)

    def boundary(self, name: str) -> Boundary:
        from . import boundary

        return boundary.boundary(name)

    def usage(self, name: str) -> Usage:
        from ..._systems.zfs import datasets

        link, running, kill = links.require().links.get(name), kernel.running().get(name), memory.last_kill(name)
        top = str(self._config.dataset(name))
        dataset = datasets.read([top], recursive=False).get(top)
        return Usage(
            running is not None,
            link.address if link else "",
            dataset.used if dataset else None,
            memory.used(running.jid) if running else 0,
            "" if running else files.read_text(store.lapse_record(name)) or "",
            (kill.describe(name), kill._asdict()) if kill else None,
        )

    def with_files(self) -> list[str]:
        from ..._systems.bastille import host

        found = ((path.name, host.read_jail(self._config, path.name)) for path in self._config.jails.glob("*"))
        return sorted(name for name, jail in found if jail and jail.owner == links.OWNER)

    def grants(self, name: str) -> list[Grant]:
        launch = self.settings.find(name)
        return [
            *(Grant(path, False, "the jail's own system") for path in (*_SYSTEM, store.FILES)),
            Grant("/dev/null", True, "the jail's own system"),
            Grant(store.HOME, True, "its own home"),
            *(Grant(path, True, "its own temporary directory", apart=True) for path in ("/tmp", "/var/tmp")),
            *declared_grants(launch.sandbox, store.WORKSPACE),
            *(Grant(path, False, "programs on the host obey these files") for path in launch.guarded),
        ]

    def gap_in_the_log(self) -> str:
        from . import recorder

        return recorder.gap()

    def halt(self, name: str) -> None:
        from ..._systems.bastille import lifecycle

        run(["pkill", "-KILL", "-j", name], check=False)
        with store.stopping_lock(name):
            lifecycle.stop(name, self._config, graceful=False)
        if link := links.require().links.get(name):
            run(["pfctl", "-k", link.address], check=False)

    def settle(self, name: str) -> None:
        if name in kernel.running():
            self.halt(name)

    def resume(self, name: str) -> None:
        from . import home

        with sandbox_lock(name):
            home.start(self.settings.ready(name), self._config)

    def reset(self, name: str, label: str, refresh: bool, warn: Warn) -> None:
        from . import snapshots

        snapshots.reset(self.settings.find(name), label, refresh, self.halt, warn)

    def finish_reset(self, name: str, reset: Reset, warn: Warn) -> None:
        self.reset(name, reset.snapshot, reset.refresh, warn)
