"""Install what is missing: system packages, conda-forge environments and npm projects. It upgrades no package."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._base import files, roots, system
from .._base.changes import Run
from . import apt, runtimes
from .freebsd import pkg
from .macos import homebrew

# srt needs Node 22.12 or later, which Debian 12 and 13 and Ubuntu 24.04 do not ship.
NODE = {"node": ["nodejs ==22.22.3"]}
LOCK = roots.RUN / "software.lock"
_FOR_RUNTIMES = ("python3", "python3-venv", "ca-certificates")
# These packages would start a daemon of their own.
_UNITS = {"squid-openssl": "squid.service", "postgresql": "postgresql.service"}


def install(
    run: Run,
    *,
    packages: Sequence[str] = (),
    formulae: Sequence[str] = (),
    environments: Mapping[str, Sequence[str]] | None = None,
    npm_projects: Mapping[str, Mapping[str, str]] | None = None,
    conda: Mapping[str, Sequence[str]] | None = None,
) -> None:
    """A Mac gets `formulae` in place of Debian's `packages`. In both, `a|b` is satisfied by either.

    `environments` are the collection's own. `conda` has the packages of each agent or toolchain, by its title.
    """
    tools = {runtimes.conda_directory(title): specs for title, specs in (conda or {}).items() if specs}
    with files.locked(LOCK, unless=run.check_mode):
        if system.NAME == "macos":
            if (missing := homebrew.missing(formulae)) and run.does(f"install {', '.join(missing)}"):
                homebrew.install(missing)
        elif system.NAME == "freebsd":
            pkg.install_programs(packages, run)
        else:
            missing = apt.missing([*(_FOR_RUNTIMES if environments else ()), *packages], apt.installed())
            if missing and run.does(f"install {', '.join(missing)}"):
                apt.install(missing, [unit for name, unit in _UNITS.items() if name in missing])
        own = runtimes.incomplete(runtimes.RUNTIMES, environments or {})
        for prefix, specs in {**own, **runtimes.incomplete(roots.TOOLS, tools)}.items():
            if run.does(f"install {prefix}"):
                runtimes.install_conda(prefix, specs)
        for prefix, project in runtimes.incomplete(roots.TOOLS, npm_projects or {}).items():
            if run.does(f"install {prefix}"):
                runtimes.install_npm(prefix, project)
