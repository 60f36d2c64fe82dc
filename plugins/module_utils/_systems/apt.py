"""Debian packages, installed without starting the daemons that they ship."""

from __future__ import annotations

from collections.abc import Sequence

from .._base.commands import find_program, run
from .._base.errors import KeylessError
from .._base.system import systemd_is_running

_APT = ["apt-get", "--yes", "--quiet", "-o", "DPkg::Lock::Timeout=300"]


def installed() -> set[str]:
    """The names of the installed packages and of all that they provide."""
    if find_program("dpkg-query") is None:
        raise KeylessError("This host has no dpkg. On Linux, the roles support Debian and Ubuntu.")
    listing = run(["dpkg-query", "--show", "--showformat", "${db:Status-Status},${Package},${Provides}\n"]).stdout
    rows = (line.split(",") for line in listing.splitlines())
    return {name.split()[0] for state, *names in rows if state == "installed" for name in names if name.strip()}


def missing(wanted: Sequence[str], present: set[str]) -> list[str]:
    """What to install. `a|b` is satisfied by either, and installs the first."""
    choices = (entry.split("|") for entry in wanted)
    return sorted({names[0] for names in choices if present.isdisjoint(names)})


def _enabled_units() -> set[str]:
    listing = ["systemctl", "list-unit-files", "--state=enabled", "--type=service,socket", "--no-legend"]
    rows = run(listing).stdout.splitlines() if systemd_is_running() else []
    return {unit for unit in (row.split()[0] for row in rows) if "@." not in unit}


def install(names: Sequence[str], units: Sequence[str]) -> None:
    """Install `names`, and leave their services stopped and disabled. The systemd `units` never even start."""
    masked, enabled = units and systemd_is_running(), _enabled_units()
    if masked:
        run(["systemctl", "mask", "--runtime", *units])
    try:
        # One unreachable repository should not matter while the others have the packages.
        run([*_APT, "update"], check=False)
        run(
            [*_APT, "install", "--no-install-recommends", "--no-remove", "--", *names],
            env={"DEBIAN_FRONTEND": "noninteractive"},
        )
    finally:
        if masked:
            run(["systemctl", "unmask", "--runtime", *units])
        # A database that a sandbox asked for must not also run on the host.
        if unasked := sorted(_enabled_units() - enabled):
            run(["systemctl", "disable", "--now", "--", *unasked])
    if units and find_program("systemctl"):
        run(["systemctl", "disable", *units])
    absent = missing(names, installed())
    if absent:
        raise KeylessError(f"apt-get succeeded, yet these packages are not installed: {', '.join(absent)}")
