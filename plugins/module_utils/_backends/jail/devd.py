"""Keep devd from the jails' new links. It would run the host's network scripts on each, at twice a jail's own cost."""

from __future__ import annotations

from pathlib import Path

from ..._base.changes import Run
from ..._base.commands import run as execute
from ..._base.files import Entry
from ..._systems.bastille.network import NEW_LINKS
from ..._systems.services.spec import HEADER

_PID_FILE = Path("/var/run/devd.pid")
# devd obeys only the matching rule of the highest priority, and this one has no action.
_RULE = Entry(
    Path("/usr/local/etc/devd/keyless.conf"),
    f'{HEADER}notify 100 {{\n\tmatch "system" "IFNET";\n\tmatch "subsystem" "{NEW_LINKS}";\n}};\n',
)


def install(run: Run) -> None:
    if run.write([_RULE], "tell devd to leave the jails' links alone"):
        _reload()


def remove(run: Run) -> None:
    if _RULE.path.exists() and run.does(f"delete {_RULE.path}"):
        _RULE.path.unlink()
        _reload()


def _reload() -> None:
    if _PID_FILE.exists():
        execute(["/etc/rc.d/devd", "onerestart"])
