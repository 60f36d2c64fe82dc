"""Get a queued task its copy: wait for a place, and then have the copy made."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace

from ..._base import files
from ..._base.commands import wait_until
from ..._base.errors import KeylessError
from ..._gate import brake, register, spend, squid, store, wanted
from .. import preparation, resets, templates
from ..backend import Backend, Warn
from ..copying import making, places
from ..lifecycle import ONE_RUN_AT_A_TIME
from . import marks, record, recycling
from .record import Task
from .steps import Killed, Step

_TICK_SECONDS = 0.1
# Looking for unsaved work reads whole trees.
_LONGEST_PAUSE = 30
# A step that has not reached the copy's setup is changing the host, and is better left to finish.
_SECONDS_TO_FINISH = 10
_SECONDS_FOR_A_RELOAD = 5


class _MustWait(KeylessError):
    pass


def provide(backend: Backend, task: Task, warn: Warn, is_called_off: Callable[[], bool]) -> bool:
    """False if it was called off first. Meanwhile the record says what the task waits for."""
    pause = 1
    while not is_called_off():
        seen = _circumstances()
        try:
            _await(Step(lambda: _make(backend, task, warn)), task.name, is_called_off)
            return not is_called_off()
        except (_MustWait, Killed, making.Deleted, places.NoPlace, templates.Changing) as reason:
            record.update(task.name, detail=str(reason))
        deadline, pause = time.monotonic() + pause, min(2 * pause, _LONGEST_PAUSE)
        while time.monotonic() < deadline and _circumstances() == seen and not is_called_off():
            time.sleep(_TICK_SECONDS)
    return False


def _circumstances() -> list[int]:
    times = []
    for path in (marks.NEWS, register.DIRECTORY, templates.FILE, brake.DIRECTORY):
        with contextlib.suppress(FileNotFoundError):
            times.append(path.stat().st_mtime_ns)
    return times


def _await(step: Step[None], name: str, is_called_off: Callable[[], bool]) -> None:
    deadline = None
    while not step.is_over(_TICK_SECONDS):
        if is_called_off():
            deadline = deadline or time.monotonic() + _SECONDS_TO_FINISH
            if time.monotonic() > deadline or ((copy := register.load(name)) and copy.stage == "made"):
                step.kill()
    step.result()


def _make(backend: Backend, task: Task, warn: Warn) -> None:
    try:
        _require_no_obstacle(backend, task)
        _require_host_is_up(backend, task)
        if (left := register.load(task.name)) and left.stage == "removing":
            making.remove(backend, task.name, warn)
        if not register.has(task.name):
            copy = making.of_baseline(backend, task.name, task.origin, task.budget)
            recycling.claim(backend, replace(copy, origin=None) if task.is_anew else copy, _unheard)
            marks.ring()
        is_busy = files.is_locked(ONE_RUN_AT_A_TIME)
        record.update(task.name, detail="Its copy is being made" + ", after site.yml or another copy" * is_busy + ".")
        resets.finish(backend, task.origin, warn)
        failures = making.make(backend, task.name, warn)
        sandbox = backend.settings.ready(task.name).sandbox
    except KeylessError:
        # One may have come up meanwhile.
        _require_no_obstacle(backend, task)
        raise
    if failures:
        raise KeylessError("\n".join(failures))
    # What an interrupted setup has left is in the way of another.
    if notice := preparation.unfinished_notice(sandbox):
        raise KeylessError(notice)


def _unheard(_warning: str) -> None:
    """It is about another task's copy."""


def _require_host_is_up(backend: Backend, task: Task) -> None:
    """At a boot this service can be the first, and an agent without its model would only fail."""
    gate, copy = wanted.load(), register.load(task.name)
    is_made = copy is not None and copy.stage == "made"
    jail = task.name if is_made else task.template
    if backend.lives_on and not backend.usage(jail).running:
        raise _MustWait(f"The jail {jail} does not run. Unless the host is still starting, run site.yml.")
    # Making a copy starts the gate.
    if is_made and not wait_until(lambda: squid.loaded_digest(gate.settings.base_port), _SECONDS_FOR_A_RELOAD):
        raise _MustWait("The gate does not run. Unless the host is still starting, run site.yml.")
    if gate.upstream and (key := store.load_key(task.template)):
        try:
            spend.ask(gate.upstream, key, "/key/info")
        except spend.Unreachable as error:
            raise _MustWait(str(error)) from error


def _require_no_obstacle(backend: Backend, task: Task) -> None:
    """Of those that pass."""
    template = templates.load().template(task.template)
    try:
        brake.require_off(template.name, template.state)
        brake.require_off(task.name)
    except KeylessError as error:
        raise _MustWait(str(error)) from error
    copy = register.load(task.name)
    needed = task.name if copy and copy.stage == "made" else task.origin
    launch = backend.settings.load(needed)
    if not launch and needed in backend.with_files():
        raise _MustWait(f"{needed} is not set up. Run site.yml, or let it finish.")
    if launch and needed == task.origin and preparation.setup_is_unfinished(launch.sandbox):
        raise _MustWait(
            f"The setup of {needed} has not succeeded yet. Unless it is still running: "
            + preparation.remedy(launch.sandbox)
        )
