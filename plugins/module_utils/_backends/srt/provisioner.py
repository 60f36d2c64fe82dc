"""A sandbox's settings on Linux, and what the host needs for all of them."""

from __future__ import annotations

from collections.abc import Mapping

from ..._base.files import Entry, directory
from ..._model.sandbox import Sandbox
from ..._sandbox import agent_setup
from ..._sandbox.plan import Fit, Plan
from ..._sandbox.sources import Survey
from ..workstation import binds, store
from ..workstation.provisioner import WorkstationProvisioner
from . import apparmor, bridge, cgroups, live, scratch, sockets, system_files
from .view import PLACES


class SrtProvisioner(WorkstationProvisioner):
    def settings(self, sandbox: Sandbox, found: Survey, owner: tuple[int, int]) -> Fit:
        name, config, setup = sandbox.name, store.CONFIG / sandbox.name, agent_setup.prepare(sandbox, PLACES)
        given = binds.of(
            name, PLACES.home, PLACES.workspace if sandbox.has_clone else None, found.shared(sandbox, PLACES.workspace)
        )
        env = {**system_files.ENVIRONMENT, **setup.env}
        entries = [
            directory(store.CONFIG, 0o700),
            *(
                Entry(config / "etc" / file, text)
                for file, text in system_files.etc_files(name, *owner, PLACES.home).items()
            ),
            *agent_setup.settings_files(config / "files", setup.files),
        ]
        launch = store.Launch(sandbox, owner, sandbox.callable_models, env, given, setup.home_files)
        warnings = list(filter(None, [sockets.notice(launch)]))
        return Fit(launch, entries, setup.home_files, needs_halt=live.is_outdated(launch), warnings=warnings)

    def prepare(self, library: Mapping[str, str]) -> None:
        self.run.write([bridge.PROGRAM, scratch.PROGRAM])
        super().prepare(library)
        if not apparmor.is_current() and self.run.does("set up the AppArmor profile"):
            apparmor.install()

    def retire(self, name: str) -> None:
        super().retire(name)
        cgroups.remove(name)

    def uninstall(self, planned: Plan, discard: bool) -> None:
        super().uninstall(planned, discard)
        if apparmor.PROFILE.exists() and self.run.does("remove the AppArmor profile"):
            apparmor.uninstall()
