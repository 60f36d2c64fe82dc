"""Deno and Pyodide on a jail host. A workstation gets them with its other tools."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

from .. import _files, _runtimes
from .._changes import Run
from .._jails import pkg
from .._paths import TOOLS

_PACKAGES_BIN = Path("/usr/local/bin")


def converge(packages: Sequence[str], npm_projects: Mapping[str, Mapping[str, str]], run: Run) -> None:
    pkg.install_programs(packages, run)
    for prefix, files in _runtimes.incomplete(TOOLS, npm_projects).items():
        if run.does(f"install {prefix}"):
            _runtimes.install_npm(prefix, files, _PACKAGES_BIN)


def remove(run: Run) -> None:
    if TOOLS.exists() and run.does(f"remove {TOOLS}"):
        _files.remove(TOOLS)
