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


def install(names: Sequence[str], units: Sequence[str]) -> None:
    """Install `names`, and leave the systemd `units` that come with them stopped and disabled."""
    masked = units and systemd_is_running()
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
    if units and find_program("systemctl"):
        run(["systemctl", "disable", *units])
    absent = missing(names, installed())
    if absent:
        raise KeylessError(f"apt-get succeeded, yet these packages are not installed: {', '.join(absent)}")
