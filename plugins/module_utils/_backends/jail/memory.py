"""Hold each jail to its memory limit, by killing its largest process. The watchdog runs this.

rctl cannot do it. `swapuse` is charged for a whole reservation, of which JavaScript engines make tens of gigabytes.
`memoryuse` leaves out what is in swap, and counts a shared page once for each process.
"""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._base import display, files, records, roots, state
from ..._base.commands import wait_until
from ..._base.errors import KeylessError
from ..._systems.bastille import limits
from ..._systems.freebsd import syscalls, vm

GLANCE_SECONDS = 0.25
#: How often it also measures a jail whose resident memory is within the limit.
THOROUGH_SECONDS = 5
_HEARTBEAT = roots.RUN / "memory-heartbeat"
_STALE_SECONDS = 60
_KILLS = roots.RUN / "memory-kills"


class Kill(NamedTuple):
    #: Seconds since 1970.
    time: float
    #: The sandbox's own text.
    program: str
    #: By the whole jail.
    used: int
    limit: int

    def describe(self, name: str) -> str:
        return (
            f"{name} used {display.size(self.used)} of memory, and its limit is {display.size(self.limit)}, so the "
            f"watchdog killed {display.printable(self.program)} at {time.strftime('%F %T', time.localtime(self.time))}."
        )


FORMAT: state.Format[Kill] = state.Format(
    lambda kill: records.pick(kill, "time", "program", "used", "limit"), lambda stored: Kill(**stored)
)


def last_kill(name: str) -> Kill | None:
    return FORMAT.load(_KILLS / name)


def _note(name: str, kill: Kill) -> None:
    """Not by files.write, which waits for the disk while the process goes on growing."""
    draft = _KILLS / ".draft"
    files.make_parents(draft)
    draft.write_text(FORMAT.text(kill), encoding="utf-8")
    draft.replace(_KILLS / name)


def forget(name: str) -> None:
    (_KILLS / name).unlink(missing_ok=True)


def used(jid: int) -> int:
    return vm.total(vm.holdings(each for each in vm.jailed_processes() if each.jid == jid).values())


def is_watched() -> bool:
    """It waits for a watchdog that has only just been started."""

    def has_looked() -> bool:
        return files.is_locked(_HEARTBEAT) and abs(time.time() - _HEARTBEAT.stat().st_mtime) < _STALE_SECONDS

    return wait_until(has_looked, 3 * THOROUGH_SECONDS)


def victims(held: Mapping[int, vm.Holding], limit: int) -> Iterator[tuple[int, int]]:
    """The pids to kill, largest first, each with what the jail used before."""
    left = sorted(held, key=lambda pid: sum(held[pid].values()))
    while (total := vm.total(held[pid] for pid in left)) > limit:
        yield left.pop(), total


class Watch:
    def __init__(self, is_ours: Callable[[str], bool], say: Callable[[str], None]) -> None:
        self._is_ours, self._say = is_ours, say
        # Until they are gone, their memory must not cost another process its life.
        self._killed: set[int] = set()

    def run(self) -> None:
        # The lock shows that it lives, and the file's time that it is not stuck.
        with files.locked(_HEARTBEAT):
            self._keep_looking()

    def _keep_looking(self) -> None:
        next_thorough = 0.0
        while True:
            thorough = time.monotonic() >= next_thorough
            next_thorough = time.monotonic() + THOROUGH_SECONDS if thorough else next_thorough
            try:
                self.look(thorough)
                if thorough:
                    _HEARTBEAT.touch()
            except (KeylessError, OSError) as error:
                if thorough:
                    self._say(f"The jails' memory cannot be watched: {error}")
            time.sleep(GLANCE_SECONDS)

    def look(self, thorough: bool) -> None:
        processes = vm.jailed_processes()
        self._killed &= {each.pid for each in processes}
        by_jail: dict[int, list[vm.Process]] = {}
        for each in (each for each in processes if each.pid not in self._killed):
            by_jail.setdefault(each.jid, []).append(each)
        suspects = []
        for jid, members in by_jail.items():
            name = syscalls.jail_name(jid)
            limit = self._limit(name)
            if limit and sum(each.reserved if thorough else each.resident for each in members) > limit:
                suspects.append((name, limit, members))
        held = vm.holdings(each for _name, _limit, members in suspects for each in members)
        for name, limit, members in suspects:
            self._relieve(name, limit, members, held)

    def _limit(self, name: str) -> int | None:
        if not name or not self._is_ours(name):
            return None
        return limits.parse_rules(syscalls.rctl_rules(f"jail:{name}:memoryuse")).get(name, {}).get("memoryuse")

    def _relieve(self, name: str, limit: int, members: Sequence[vm.Process], held: Mapping[int, vm.Holding]) -> None:
        programs = {each.pid: each.program for each in members if each.pid in held}
        for pid, total in victims({pid: held[pid] for pid in programs}, limit):
            kill = Kill(time.time(), programs[pid], total, limit)
            # Noted first, so that whoever waits for the process finds the reason. A full disk must not spare it.
            with contextlib.suppress(OSError):
                _note(name, kill)
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
            self._killed.add(pid)
            self._say(kill.describe(name))
