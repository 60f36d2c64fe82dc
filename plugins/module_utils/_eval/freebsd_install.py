"""Deno and Pyodide on a jail host. A workstation gets them with its other tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from .._base.changes import Run
from .._base.roots import TOOLS
from .._systems import runtimes
from .._systems.freebsd import pkg

_PACKAGES_BIN = Path("/usr/local/bin")


def converge(packages: Sequence[str], npm_projects: Mapping[str, Mapping[str, str]], run: Run) -> None:
    pkg.install_programs(packages, run)
    for prefix, project in runtimes.incomplete(TOOLS, npm_projects).items():
        if run.does(f"install {prefix}"):
            runtimes.install_npm(prefix, project, _PACKAGES_BIN)
