"""Start a command in a sandbox's jail, as the agent. Whatever is not in force stops the start."""

from __future__ import annotations

import contextlib
import os
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._base.errors import KeylessError
from ..._base.locks import require_no_setup
from ..._gate import brake
from ..._inside import terminal as job_control
from ..._sandbox import loopback, resets
from ..._systems.bastille import kernel
from ..._systems.freebsd import syscalls
from . import guard, links, memory, store
from .store import Launch

UNWATCHED = "the watchdog does not run, and it enforces the limit on memory"


class Session(NamedTuple):
    process: subprocess.Popen[bytes]

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def wait(self) -> int:
        """What the command leaves running ends with it, as on a workstation."""
        # Orphans are ours to collect, or they would count against the jail's processes.
        while (ended := os.wait())[0] != self.process.pid:
            pass
        status = self.process.returncode = os.waitstatus_to_exitcode(ended[1])
        syscalls.kill_descendants()
        return status if status >= 0 else 128 - status


class Unstarted(NamedTuple):
    status: int

    def send_signal(self, number: int) -> None:
        pass

    def wait(self) -> int:
        return self.status


def uncovered(launch: Launch) -> list[str]:
    """A read-only mount goes with the directory that it covers, which the operator may replace."""
    mounted = []
    for path in launch.guarded:
        with contextlib.suppress(OSError):
            if not os.path.islink(launch.root + path) and os.statvfs(launch.root + path).f_flag & os.ST_RDONLY:
                mounted.append(path)
    return [path for path in launch.guarded if path not in mounted]


def lapses(launches: Sequence[Launch]) -> dict[str, list[str]]:
    """Why each of these running sandboxes must not go on."""
    plan, live = links.require(), kernel.live_limits() or {}
    found = guard.lapses({each.name: plan.links[each.name] for each in launches if each.name in plan.links})
    for each in launches:
        lifted = sorted(each.limits.keys() - live.get(each.name, {}).keys())
        if each.name not in plan.links:
            found[each.name] = ["the firewall does not know it"]
        if lifted:
            found.setdefault(each.name, []).append(f"its limits on {', '.join(lifted)} are not in force")
        if brake.is_on(each.name):
            found.setdefault(each.name, []).append("it was stopped with `keyless stop`")
        # The others come and go with the operator's branches, and must not cost the agent its run.
        for path in (path for path in uncovered(each) if path.endswith("/.git")):
            found.setdefault(each.name, []).append(f"{path} is no longer read-only")
    return found


@contextlib.contextmanager
def started(
    name: str, argv: Sequence[str], streams: Sequence[int], terminal: Mapping[str, str]
) -> Iterator[Session | Unstarted]:
    launch = store.SETTINGS.ready(name)
    resets.require_finished(name)
    require_no_setup(name)
    running = kernel.running().get(name)
    if running is None or running.path != launch.root:
        raise KeylessError(f"The jail {name} is not running. Run site.yml, or `keyless start {name}`.")
    reasons = lapses([launch]).get(name) or ([] if memory.is_watched() else [UNWATCHED])
    if reasons:
        raise KeylessError(f"Nothing starts in {name}, because {'; '.join(reasons)}. Run site.yml.")
    syscalls.adopt_orphans()
    began = time.time()
    try:
        # The program is looked for, and the environment takes effect, only after _enter.
        process = subprocess.Popen(
            loopback.with_host_ports(argv, launch.env, store.FILES),
            stdin=streams[0],
            stdout=streams[1],
            stderr=streams[2],
            env={**terminal, **launch.variables, "PWD": store.WORKSPACE},
            start_new_session=True,
            umask=0o022,
            preexec_fn=lambda: _enter(running.jid, launch),
        )
    except subprocess.SubprocessError as error:
        raise KeylessError(f"The jail {name} cannot be entered. Run site.yml.") from error
    except OSError as error:
        os.write(streams[2], f"keyless: {argv[0]!r}: {error.strerror}\n".encode())
        yield Unstarted(127 if isinstance(error, FileNotFoundError) else 126)
        return
    try:
        yield Session(process)
    finally:
        syscalls.kill_descendants()
    if (kill := memory.last_kill(name)) and kill.time >= began:
        sys.stderr.write(f"keyless: {kill.describe(name)}\n")


def _enter(jid: int, launch: Launch) -> None:
    """Runs in the new process, before it starts any program."""
    job_control.take()
    ceiling = min(launch.limits["openfiles"], resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, (ceiling, ceiling))
    _attach(jid, launch)
    os.chdir(store.WORKSPACE)


def _attach(jid: int, launch: Launch) -> None:
    syscalls.enter_jail(jid)
    syscalls.forbid_new_privileges()
    os.setgroups([launch.owner[1]])
    os.setgid(launch.owner[1])
    os.setuid(launch.owner[0])


def networks(name: str) -> Iterator[None]:
    """As the agent, whom the firewall knows."""
    launch, running = store.SETTINGS.load(name), kernel.running().get(name)
    if launch and running and running.path == launch.root:
        _attach(running.jid, launch)
        yield
