"""What a playbook has a sandbox host do: the life cycle, with the copies and tasks that are built on it."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.changes import Run
from .._model.host import Host
from .backend import Backend
from .copying import making, places
from .lifecycle import Lifecycle
from .tasks import control


def bring_to(backend: Backend, host: Host, run: Run, state: str, discard: bool, library: Mapping[str, str]) -> None:
    if state == "absent":
        control.uninstall(run, discard)
        Lifecycle(backend, host, run).remove(discard)
        # Otherwise they stay, so that no kept copy or record ever shares its name with a new one.
        run.remove(*[places.NUMBERS] * discard)
    elif state == "closed":
        Lifecycle(backend, host, run).close()
    else:
        Lifecycle(backend, host, run).converge(library)
        making.sweep(backend, host, run)
        control.converge(run, host)
