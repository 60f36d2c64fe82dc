"""The program that keeps jails from running unconfined: the start check, the start at boot, and the watchdog."""

from __future__ import annotations

import contextlib
import sys
import threading
import time
from collections.abc import Sequence

from ..._base import files
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.locks import host_lock
from ..._gate import brake
from ..._sandbox.launch import may_run
from ..._systems.bastille import kernel
from . import guard, links, store

IMAGE_PREFIX = "keyless-image-"
WATCH_SECONDS = 5


def _say(message: str) -> None:
    sys.stderr.write(message + "\n")


def _link(name: str, plan: links.Plan) -> links.Link | None:
    return plan.builder(name) if name.startswith(IMAGE_PREFIX) else plan.links.get(name)


def check(name: str) -> None:
    """jail(8) runs this before it makes the jail, perhaps for a caller that holds the host lock."""
    brake.require_off(name)
    link = _link(name, links.require())
    reasons = guard.lapses({name: link}).get(name) if link else ["the firewall does not know it"]
    if reasons:
        raise KeylessError(f"{name} must not start, because {'; '.join(reasons)}. Run site.yml.")
    store.lapse_record(name).unlink(missing_ok=True)


def boot() -> None:
    from ..._systems.bastille import config as bastille
    from ..._systems.bastille import lifecycle
    from . import home

    problems = []
    with host_lock():
        config = bastille.read()
        for launch in store.SETTINGS.every():
            try:
                if may_run(launch.sandbox):
                    home.drop_lost_guards(launch, config)
                    lifecycle.start(launch.name, config, check)
            except KeylessError as error:
                problems.append(f"{launch.name}: {error}")
    if problems:
        raise KeylessError("\n".join(problems))


def _lapses() -> dict[str, list[str]]:
    from .launcher import lapses

    running = kernel.running()
    builders = [name for name in running if name.startswith(IMAGE_PREFIX)]
    ours = [name for name in store.SETTINGS.names() if name in running]
    if not ours and not builders:
        return {}
    try:
        plan = links.require()
        launches = [launch for launch in map(store.SETTINGS.load, ours) if launch]
        found = guard.lapses({name: plan.builder(name) for name in builders}) if builders else {}
        return {**found, **(lapses(launches) if launches else {})}
    except (KeylessError, OSError) as error:
        return {name: [str(error)] for name in (*ours, *builders)}


def patrol() -> None:
    from ..._systems.bastille import config as bastille
    from ..._systems.bastille import lifecycle

    if not _lapses():
        return
    # An anchor that is being replaced looks like a lapse.
    with files.locked(guard.LOCK, shared=True):
        lapsed = _lapses()
        # First the quickest way for all of them, and only then the tidying up.
        for name in lapsed:
            run(["pkill", "-KILL", "-j", name], check=False)
        config = bastille.read() if lapsed else bastille.Config()
        for name, reasons in lapsed.items():
            _say(f"Stopping {name}, because {'; '.join(reasons)}.")
            with contextlib.suppress(OSError):
                files.write(files.Entry(store.lapse_record(name), "; ".join(reasons), 0o600))
            with contextlib.suppress(KeylessError), store.stopping_lock(name):
                lifecycle.stop(name, config, graceful=False)


def _is_ours(name: str) -> bool:
    return name.startswith(IMAGE_PREFIX) or (store.CONFIG / name).is_dir()


def watch() -> None:
    from ..._systems.freebsd import syscalls
    from . import memory

    syscalls.survive_a_shortage()
    # Apart from the patrol, which can wait for a lock. If either ends, daemon(8) starts both again.
    memory_watch = threading.Thread(target=memory.Watch(_is_ours, _say).run, daemon=True)
    memory_watch.start()
    while memory_watch.is_alive():
        try:
            patrol()
        except (KeylessError, OSError) as error:
            _say(str(error))
        time.sleep(WATCH_SECONDS)


def main(words: Sequence[str]) -> int:
    try:
        if len(words) == 2 and words[0] == "check":
            check(words[1])
        elif list(words) in (["boot"], ["watch"]):
            (boot if words[0] == "boot" else watch)()
        elif list(words) == ["record"]:
            from .recorder import record

            record(_say)
        else:
            raise KeylessError("usage: keeper check NAME | boot | watch | record")
    except (KeylessError, OSError) as error:
        _say(f"keyless: {error}")
        return 1
    return 0
