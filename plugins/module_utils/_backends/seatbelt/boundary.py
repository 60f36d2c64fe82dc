"""What `keyless verify` checks in a sandbox on a Mac."""

from __future__ import annotations

import os
import pwd
from pathlib import Path

from ..._base import roots
from ..._inside import probe_macos
from ..._sandbox import checks
from ..._sandbox.checks import Boundary
from ..._systems import ifconfig
from ..._systems.seatbelt import baseline
from ..._systems.seatbelt.paths import ancestors
from ..workstation import binds, sessions, store
from . import confinement, launcher, routes


def boundary(name: str) -> Boundary:
    launch = store.SETTINGS.ready(name)
    mac, open_files = launcher.mac_of(launch), launch.sandbox.limits.open_files
    places = confinement.places(name, mac)
    homes = {Path(pwd.getpwuid(uid).pw_dir) for uid in (launch.owner[0], int(os.environ.get("SUDO_UID", "0")))}
    outer = [str(each.ip) for addresses in ifconfig.read().values() for each in addresses if not each.is_loopback]
    return Boundary(
        name=name,
        places=places,
        models=launch.models,
        probe=[*confinement.python(mac), str(roots.INSIDE_PROGRAMS / "probe_macos.py")],
        host_addresses=["127.0.0.1", "::1", *outer],
        read_only=[
            *("/private/tmp", "/private/var/tmp", "/Users/Shared", "/Applications", "/opt/homebrew/bin"),
            *("/usr/local/bin", places.tools, places.config, str(confinement.rules_file(name, mac))),
            *(bind.dest for bind in launch.binds if not bind.writable),
            *binds.guarded_paths(launch.binds),
        ],
        private_paths=[
            launch.entry().path,
            *store.others_files(name),
            *(home / secret for home in sorted(homes) for secret in baseline.HOME_SECRETS),
        ],
        own_checks=[checks.limits([], open_files)] if open_files else [],
        searched=[bind.dest for bind in launch.binds],
        running_processes=lambda: _running_processes(name),
        listable=ancestors(confinement.granted(launch, mac)),
        staged_checks=lambda stack, _common: routes.staged(launch, mac, stack),
    )


def _running_processes(name: str) -> bytes | None:
    texts, unread = [], set()
    for pid in sessions.resident(name):
        try:
            texts.append(probe_macos.environment_of(pid)["text"].encode("latin-1"))
        except OSError:
            unread.add(pid)
    # One that has ended meanwhile holds nothing.
    return None if unread and unread & set(sessions.resident(name)) else b"\n".join(texts)
