"""The end of a run: the steps that run inside a sandbox, and then the holders of those that stay alive.

They can take long, so each holds the lock of its own sandbox only. A failure leaves the sandbox open to its operator.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .._base.changes import Run
from .._base.errors import KeylessError
from .._base.locks import sandbox_lock
from .._gate import register
from .._model.host import Host
from .._model.sandbox import Sandbox
from . import first_start, observe, preparation
from .backend import Backend
from .launch import may_run
from .live import control
from .plan import Action, Step, setup_waits

ACTIONS = (Action.CHECK, Action.SETUP)


def finish(backend: Backend, host: Host, run: Run, steps: Sequence[Step], stopped: Collection[str]) -> list[str]:
    """Returns what has failed."""
    running = {each.name: each for each in host.sandboxes if each.name not in stopped and may_run(each)}
    failures: dict[str, str] = {}
    for step in steps:
        if step.name in running and step.name not in failures and run.does(str(step)):
            try:
                with sandbox_lock(step.name):
                    if step.action == Action.CHECK:
                        first_start.check_programs(backend, running[step.name])
                    else:
                        set_up(backend, host, run, running[step.name])
            except (KeylessError, OSError) as error:
                failures[step.name] = observe.about(step.name, error)
    to_come = {step.name for step in steps if step.action == Action.SETUP and run.check_mode}
    for name in (name for name in running if name not in to_come):
        if notice := preparation.unfinished_notice(running[name]):
            failures.setdefault(name, notice)
    # What is in a copy is its user's doing, and no change to the inventory would mend it.
    for name in [name for name in failures if register.has(name)]:
        run.warn(failures.pop(name))
    return [*failures.values(), *control.converge(run, backend, host.sandboxes, stopped)]


def set_up(backend: Backend, host: Host, run: Run, sandbox: Sandbox) -> None:
    with first_start.alone_in(backend, sandbox):
        # A new look, since the agent may have worked while others were set up.
        if parts := observe.in_the_way_of_setup(backend, backend.provisioner(host, run), sandbox):
            run.warn(setup_waits(sandbox, parts))
        else:
            first_start.run_setup(backend, sandbox, run.warn)
