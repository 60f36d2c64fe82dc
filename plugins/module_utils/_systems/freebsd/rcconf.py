"""Settings in rc.conf."""

from __future__ import annotations

from collections.abc import Sequence

from ..._base.changes import Run
from ..._base.commands import run as execute


def read(*names: str) -> dict[str, str]:
    """As the rc system reads them, in one process where sysrc takes dozens."""
    values = " ".join(f'"${name}"' for name in names)
    script = f'{{ . /etc/defaults/rc.conf; source_rc_confs; }} >&2; printf "%s\\n" {values}'
    return dict(zip(names, execute(["sh", "-c", script]).stdout.split("\n")))


def is_on(value: str) -> bool:
    return value.lower() in ("yes", "true", "on", "1")


def turn_on(names: Sequence[str], run: Run) -> None:
    if names and run.does(f"set {' and '.join(names)} in rc.conf"):
        execute(["sysrc", *(f"{name}=YES" for name in names)])
