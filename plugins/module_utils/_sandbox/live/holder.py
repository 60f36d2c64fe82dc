"""The process on the host that keeps one sandbox alive, with a child for each service and each port.

It follows the sandbox's stored settings and marks. So whoever stops, resets or narrows a sandbox only ends its
processes, and the holder brings back what may still run.
"""

from __future__ import annotations

import contextlib
import functools
import signal
import sys
import time
from collections.abc import Callable

from ..._base import files
from ..._base.commands import wait_until
from ..._base.errors import KeylessError
from ..._base.locks import sandbox_lock
from ..._base.records import Json
from .. import preparation
from ..backend import Backend
from ..installation import STAMP
from ..launch import Launch, may_run
from . import forwarding, marks, services
from .workers import Worker, stop_all

_TICK_SECONDS = 0.5
_SECONDS_AFTER_A_FAILURE = 5
_SECONDS_FOR_A_LOCK = 5


class Holder:
    def __init__(self, backend: Backend, name: str) -> None:
        self._backend, self._name = backend, name
        self._services: dict[str, Worker] = {}
        self._ports: dict[int, Worker] = {}
        self._said: Json | None = None
        self._is_ending = False

    def run(self, lasts: Callable[[], bool]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._end)
        while lasts() and not self._is_ending:
            is_asked = self._is_asked()
            try:
                if self._wanted():
                    self._hold(lasts)
                else:
                    self._say(is_asked, True, [])
                    time.sleep(_TICK_SECONDS)
            except (KeylessError, OSError) as error:
                with contextlib.suppress(OSError):
                    self._say(is_asked, True, [str(error)])
                self._pause()

    def _end(self, *_signal: object) -> None:
        self._is_ending = True

    def _pause(self) -> None:
        deadline = time.monotonic() + _SECONDS_AFTER_A_FAILURE
        time.sleep(_TICK_SECONDS)
        while time.monotonic() < deadline and not (self._is_ending or self._is_asked()):
            time.sleep(_TICK_SECONDS)

    def _is_asked(self) -> bool:
        return marks.place(self._name, "asked").exists()

    def _wanted(self) -> Launch | None:
        launch = self._backend.settings.load(self._name)
        return launch if launch and may_run(launch.sandbox) and _is_needed(self._backend, launch) else None

    def _hold(self, lasts: Callable[[], bool]) -> None:
        self._say(False, False, [])
        if not wait_until(self._is_free, _SECONDS_FOR_A_LOCK):
            raise KeylessError("Another command is at work on it, such as a reset. It comes up afterwards.")
        with self._backend.held(self._name) as tend:
            try:
                while lasts() and not self._is_ending:
                    is_asked, launch = self._is_asked(), self._wanted()
                    if not (launch and tend()):
                        return
                    problems = self._keep_ports(launch)
                    is_settled = self._keep_services(launch, is_asked, tend)
                    self._say(is_asked, is_settled, problems)
                    time.sleep(_TICK_SECONDS)
            finally:
                stop_all([*self._ports.values(), *self._services.values()], tend)
                self._ports, self._services = {}, {}

    def _keep_ports(self, launch: Launch) -> list[str]:
        wanted = {each.port for each in launch.sandbox.ports} if self._backend.forwards_ports else set()
        gone = [port for port, worker in self._ports.items() if port not in wanted or not worker.is_running()]
        stop_all([self._ports.pop(port) for port in gone])
        problems = []
        for port in sorted(wanted - self._ports.keys()):
            try:
                with forwarding.Forwarder(self._backend, self._name, port, port) as forwarder:
                    self._ports[port] = Worker(forwarder.serve, port)
                    self._ports[port].start()
            except KeylessError as error:
                problems.append(f"ports: {error}")
        return problems

    def _keep_services(self, launch: Launch, is_asked: bool, tend: Callable[[], bool]) -> bool:
        """Returns whether each has had the time to fail."""
        name, waits = self._name, preparation.setup_is_unfinished(launch.sandbox)
        wanted = {} if waits else {each: (text, launch.variables) for each, text in launch.sandbox.services.items()}
        outdated = [each for each, worker in self._services.items() if worker.purpose != wanted.get(each)]
        stop_all([self._services.pop(each) for each in outdated], tend)
        for each, purpose in wanted.items():
            job = functools.partial(services.run, self._backend, name, each, purpose[0])
            worker = self._services.setdefault(each, Worker(job, purpose))
            if (request := marks.place(name, f"restart-{each}")).exists():
                stop_all([worker], tend)
                self._services[each] = Worker(job, purpose)
                request.unlink()
        due = [worker for worker in self._services.values() if worker.is_due(at_once=is_asked)]
        if due and not self._is_free():
            return False
        for worker in due:
            worker.start()
        return not any(worker.is_new() for worker in self._services.values())

    def _is_free(self) -> bool:
        """A playbook or a reset may not have finished with it."""
        with contextlib.suppress(BlockingIOError), sandbox_lock(self._name, wait=False):
            return True
        return False

    def _say(self, is_asked: bool, is_settled: bool, problems: list[str]) -> None:
        found = {each: worker.summary() for each, worker in self._services.items()}
        report = {"settled": is_settled, "problems": problems, "services": found}
        if report != self._said:
            sys.stderr.writelines(f"{each}\n" for each in problems)
            files.write(marks.REPORT.entry(marks.place(self._name, "report.json"), report))
            self._said = report
        if is_asked:
            marks.place(self._name, "asked").unlink(missing_ok=True)


def _is_needed(backend: Backend, launch: Launch) -> bool:
    """A command that joined while `attach` was open outlasts that."""
    name = launch.name
    return marks.is_wanted(launch.sandbox, backend.lives_on) or (not marks.is_down(name) and marks.is_joined(name))


def hold(backend: Backend, name: str, while_attached: bool) -> int:
    """A service waits for its turn. One for `attach` makes way for any other, and ends when it is not needed."""

    def is_needed() -> bool:
        launch = backend.settings.load(name)
        # After an upgrade, the service takes over with the new code.
        if launch and marks.needs_service(launch.sandbox, backend.lives_on) and files.read_text(STAMP) != release:
            return False
        return marks.is_attached(name) or bool(launch and _is_needed(backend, launch))

    release = files.read_text(STAMP)
    lock = marks.place(name, "holder")
    while True:
        marks.make_places(name)
        with contextlib.suppress(BlockingIOError), files.locked(lock, wait=not while_attached):
            Holder(backend, name).run(is_needed if while_attached else lock.exists)
        # If its files were cleared away, nobody can find the sandbox, so it begins anew.
        if while_attached or lock.exists():
            return 0
