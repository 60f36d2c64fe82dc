"""What a playbook has a sandbox host do: the life cycle, with the copies and tasks that are built on it."""

from __future__ import annotations

from collections.abc import Mapping

from .._base.changes import Run
from .._base.errors import KeylessError
from .._gate import register
from .._model.host import Host
from .backend import Backend
from .copying import making, places
from .lifecycle import Lifecycle, SomeFailed
from .tasks import control, record


def bring_to(backend: Backend, host: Host, run: Run, state: str, discard: bool, library: Mapping[str, str]) -> None:
    if state == "absent":
        control.uninstall(run, discard)
        # No new copy may get the name of one that is kept, or of a record.
        keeps_names = not discard and _has_copy_or_record()
        Lifecycle(backend, host, run).remove(discard)
        run.remove(*([] if keeps_names else [places.NUMBERS]))
    elif state == "closed":
        Lifecycle(backend, host, run).close()
    else:
        _converge(backend, host, run, library)


def _converge(backend: Backend, host: Host, run: Run, library: Mapping[str, str]) -> None:
    failures = []
    try:
        Lifecycle(backend, host, run).converge(library)
    except SomeFailed as error:
        failures.append(str(error))
    try:
        making.sweep(backend, host, run)
        control.converge(run, host)
    except (KeylessError, OSError) as error:
        failures.append(str(error))
    if failures:
        raise KeylessError("\n".join(failures))


def _has_copy_or_record() -> bool:
    has_copy = bool(register.damaged()) or any(each.stage == "made" for each in register.every())
    return has_copy or any(record.DIRECTORY.glob("[!.]*"))
