"""The host's own packages."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.changes import Run
from ..._base.commands import find_program
from ..._base.commands import run as execute
from ..._base.errors import KeylessError


def install_programs(packages: Sequence[str], run: Run) -> None:
    """Each is named as its program is. If all are there, no repository is needed."""
    missing = [package for package in packages if find_program(package) is None]
    if missing and run.does(f"install {', '.join(missing)}"):
        execute(["pkg", "install", "-y", *missing], env={"ASSUME_ALWAYS_YES": "yes"})
        for package in (package for package in missing if find_program(package) is None):
            raise KeylessError(f"pkg succeeded, yet {package} is not installed.")
