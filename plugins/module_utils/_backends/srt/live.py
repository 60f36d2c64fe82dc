"""A live sandbox on Linux: one session that lasts, whose first program starts each command that joins."""

from __future__ import annotations

import contextlib
import hashlib
import os
import socket
from collections.abc import Callable, Iterator

from ..._base import files
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._base.locks import sandbox_lock
from ..._gate import store as gate_store
from ..._sandbox import loopback
from ..._sandbox.launch import ssh_key
from ..workstation import jobs, sessions, store
from ..workstation.store import Launch
from . import guards, joining, launcher, namespaces, system_files


def _shape(launch: Launch) -> str:
    """A digest of what is fixed when a sandbox is built. All else comes with each command."""
    sandbox, roster = launch.sandbox, gate_store.load_roster()
    fixed = (
        *(launch.owner, launch.binds, sandbox.limits.memory, sandbox.limits.open_files, sandbox.unix_sockets),
        *(ssh_key(sandbox), system_files.host_paths(), launch.name in roster.callers and roster.ports_of(launch.name)),
        *(loopback.for_the_relay(launch.env), bool(sandbox.limits.processes)),
    )
    return hashlib.sha256(ascii(fixed).encode()).hexdigest()


def is_outdated(launch: Launch) -> bool:
    built = files.read_text(joining.live_session(launch.name) / "shape")
    return built is not None and built != _shape(launch)


@contextlib.contextmanager
def held(name: str) -> Iterator[Callable[[], bool]]:
    store.SETTINGS.find(name)
    with contextlib.ExitStack() as session_end:
        with sandbox_lock(name):
            launch = joining.ready(name)
            session = _start(launch, session_end)

        def tend() -> bool:
            if is_running := session.is_running():
                # The operator's git may remove a directory while it is looked at.
                with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                    guards.renew(launch, joining.live_session(name))
            return is_running

        yield tend


def _start(launch: Launch, session_end: contextlib.ExitStack) -> jobs.Session:
    door, link = joining.door(launch.name), joining.live_session(launch.name)
    for path in (door, link):
        path.unlink(missing_ok=True)
        session_end.callback(path.unlink, missing_ok=True)
    messages, theirs = os.pipe()
    session_end.callback(os.close, messages)
    sender, receiver = socket.socketpair()
    with sender, receiver, open(theirs, "wb"), socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(door))
        listener.listen(256)
        # Not as a stream, which every program on the way in would keep.
        socket.send_fds(sender, [b"\0"], [listener.fileno()])
        session, directory = launcher.start(launch, {"argv": []}, [receiver.fileno(), theirs, theirs], session_end)
    # First of all at the end, so that nobody joins a sandbox that is going.
    session_end.callback(door.unlink, missing_ok=True)
    (directory / "shape").write_text(_shape(launch))
    link.symlink_to(directory)
    if not _takes_a_command(launch):
        os.set_blocking(messages, False)
        said = b""
        with contextlib.suppress(BlockingIOError):
            said = os.read(messages, 2000)
        raise KeylessError(f"srt did not start the sandbox: {printable(said.decode('utf-8', 'replace').strip())}")
    return session


def _takes_a_command(launch: Launch) -> bool:
    ends, job = os.pipe(), jobs.describe(launch, ["/bin/true"], {}, "/")
    with contextlib.suppress(KeylessError), open(ends[0], "rb"), open(ends[1], "wb"):
        if connection := joining.knock(launch.name):
            with connection:
                return joining.hand_over(connection, launch, job, [*ends, ends[1]]).wait() == 0
    return False


def networks(name: str) -> Iterator[None]:
    """The live session's first. A command that runs on its own has another."""
    live = joining.live_session(name).resolve()
    in_order = sorted(sessions.running(name), key=lambda each: each != live)
    # All are found from the host's network.
    for pid in [pid for session in in_order for pid in namespaces.firsts_inside(session)[:1]]:
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            namespaces.enter(pid, "net")
            yield
