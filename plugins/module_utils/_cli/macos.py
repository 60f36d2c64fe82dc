"""The `keyless` command's back end on macOS."""

from __future__ import annotations

import os
import pwd
import re
from pathlib import Path

from .._backends.seatbelt import boundary as own
from .._backends.seatbelt import confinement, launcher, planning
from .._backends.seatbelt.launcher import started
from .._backends.srt import view
from .._backends.workstation import store
from .._base.commands import run
from .._sandbox import checks
from .._sandbox.checks import Boundary
from .._systems.seatbelt import baseline
from .._systems.seatbelt.paths import ancestors
from .linux import present_names

__all__ = ["boundary", "present_names", "started"]


def boundary(name: str) -> Boundary:
    launch, mac = launcher.load(name)
    places, granted = planning.places(name, mac), confinement.granted(launch, mac)
    others = [other for other in store.names_in(store.WORK) if other != name]
    homes = {Path(pwd.getpwuid(uid).pw_dir) for uid in (launch.uid, int(os.environ.get("SUDO_UID", "0")))}
    private = [
        store.CONFIG / name / "launch.json",
        *(tree for other in others for tree in (store.home(other), store.workspace(other))),
        *(home / secret for home in sorted(homes) for secret in baseline.HOME_SECRETS),
    ]
    open_files = launch.declared["limits"]["open_files"]
    return Boundary(
        name=name,
        places=places,
        models=launch.models,
        probe=[*confinement.python(mac), str(view.INSIDE_PROGRAMS / "probe_macos.py")],
        host_addresses=_host_addresses(),
        read_only=[
            *("/private/tmp", "/private/var/tmp", "/Users/Shared", "/Applications", "/opt/homebrew/bin"),
            *("/usr/local/bin", places.tools, places.config, str(confinement.rules_file(name, mac))),
            *(bind.dest for bind in launch.binds if not bind.writable),
            *(path for bind in launch.binds for path in view.guarded_paths(bind)),
        ],
        private_paths=private,
        own_checks=[checks.limits([], open_files)] if open_files else [],
        searched=[bind.dest for bind in launch.binds],
        listable=ancestors(granted),
        staged_checks=lambda stack: own.staged(launch, mac, stack),
    )


def _host_addresses() -> list[str]:
    addresses = re.findall(r"^\s+inet (?!127\.)([0-9.]+) netmask", run(["ifconfig"]).stdout, re.MULTILINE)
    return ["127.0.0.1", "::1", *addresses[:2]]
