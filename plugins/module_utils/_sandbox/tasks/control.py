"""Start the dispatcher, which is a service of the host, and end or forget tasks from outside their runners."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Sequence

from ..._base import files, roots
from ..._base.changes import Run
from ..._base.commands import wait_until
from ..._base.errors import KeylessError
from ..._model.host import Host
from ..._systems.services import lifecycle
from ..._systems.services.spec import Service
from . import marks, record

# It watches no file: a restart would end the runners, so the dispatcher takes up new code by itself.
SERVICE = Service(
    "keyless-tasks",
    [str(roots.COMMAND), "--dispatch"],
    description="Runs the sandboxes' tasks",
    is_hardened=False,
    outlasts_its_children=True,
)
_PATIENCE_SECONDS = 180


def converge(run: Run, host: Host) -> None:
    """At the end of a run of the playbook. A task whose template is gone still needs its outcome."""
    if any(each.copies and each.unattended for each in host.kept) or _has_open_task():
        lifecycle.ensure(run, SERVICE)
        if not run.check_mode:
            marks.ring()
    else:
        lifecycle.remove(run, SERVICE)


def _has_open_task() -> bool:
    """A handover that was killed can leave a mark without a record."""
    return any(record.exists(name) for name in marks.open_names())


def uninstall(run: Run, discard: bool) -> None:
    """Without `discard`, the records stay, since they hold commits. Hold no lock."""
    active = [task.name for task in record.unended() if run.does(f"{task.name}: cancel the task")]
    try:
        cancel_all(active)
    except KeylessError as error:
        run.warn(str(error))
    lifecycle.remove(run, SERVICE)
    for name in () if run.check_mode else marks.open_names():
        _kill_runner(name)
    for task in () if run.check_mode else record.unended():
        record.update(task.name, outcome="interrupted", detail="The host was torn down.", ended=time.time())
    run.remove(marks.RUN, marks.OPEN, *[record.DIRECTORY] * discard)


def is_dispatching() -> bool:
    return files.is_locked(marks.DISPATCHER_LOCK)


def wake() -> None:
    if not is_dispatching():
        with files.locked(roots.RUN / "task-service.lock"):
            if lifecycle.manager().pid(SERVICE) is None:
                lifecycle.restart(SERVICE)
    marks.ring()


def is_active(name: str) -> bool:
    task = record.load(name)
    return task is not None and task.outcome is None


def cancel(name: str) -> None:
    """Returns when it has its outcome, and its work is saved. Hold no lock."""
    cancel_all([name])


def cancel_all(names: Sequence[str]) -> None:
    if not (active := [name for name in names if is_active(name)]):
        return
    for name in active:
        marks.put_cancelled(name)
    wake()
    if not wait_until(lambda: not any(map(is_active, active)), _PATIENCE_SECONDS):
        late = ", ".join(filter(is_active, active))
        raise KeylessError(f"{late} is cancelled, and has not ended yet. See {lifecycle.manager().log_hint(SERVICE)}.")


def forget(name: str) -> None:
    """The record, with the transcript and the saved commits. Call `cancel` first."""
    if record.is_name(name):
        marks.close(name)
        with record.locked():
            files.remove(record.directory(name))
        marks.ring()


def _kill_runner(name: str) -> None:
    number = files.read_text(marks.runner_lock(name))
    if number and marks.has_runner(name):
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(number), signal.SIGKILL)
        wait_until(lambda: not marks.has_runner(name), 10)
