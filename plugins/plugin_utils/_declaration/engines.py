"""`sandbox_eval_engines`, and what a host must install for them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ...module_utils._eval.request import ENGINES, VARIABLE
from ...module_utils._model import values
from ...module_utils._model.reader import Field
from .catalog import locked_npm_projects

_NPM_PROJECTS = {"deno": ["deno"], "pyodide": ["deno", "pyodide"], "capsicum": []}
_FREEBSD_PACKAGES = {"deno": ["deno"], "pyodide": ["deno", "npm"], "capsicum": []}


def read_engines(settings: Field, is_freebsd: bool) -> list[str]:
    engines = settings[VARIABLE].each(values.one_of(ENGINES))
    if "capsicum" in engines and not is_freebsd:
        settings[VARIABLE].complain("capsicum needs FreeBSD. Remove it; pyodide runs Python on this host.")
    return engines


def npm_projects(engines: Sequence[str]) -> dict[str, dict[str, str]]:
    return {name: locked_npm_projects()[name] for engine in engines for name in _NPM_PROJECTS[engine]}


def for_jail_host(engines: Sequence[str]) -> dict[str, Any]:
    """npm has no Deno for FreeBSD, so there it is the system's package."""
    return {
        "packages": sorted({package for engine in engines for package in _FREEBSD_PACKAGES[engine]}),
        "npm_projects": {name: files for name, files in npm_projects(engines).items() if name != "deno"},
    }
