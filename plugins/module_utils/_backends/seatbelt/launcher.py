"""Start a command in a sandbox on a Mac. Whatever cannot be put in force stops the start."""

from __future__ import annotations

import contextlib
import os
import select
import shutil
import stat
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from ..._base import files, trees
from ..._base.display import printable
from ..._base.errors import KeylessError
from ..._base.locks import require_no_setup, sandbox_lock
from ..._systems.macos import marks
from ..._systems.seatbelt import install
from ..workstation import jobs, sessions, store
from ..workstation.jobs import Session
from ..workstation.store import Launch, Mac
from . import confinement, share


def mac_of(launch: Launch) -> Mac:
    if launch.mac is None:
        raise KeylessError(f"The settings of {launch.name} were not made for a Mac. Run site.yml.")
    return launch.mac


@contextlib.contextmanager
def started(name: str, argv: Sequence[str], streams: Sequence[int], terminal: Mapping[str, str]) -> Iterator[Session]:
    # The name becomes that of a lock's file.
    store.SETTINGS.find(name)
    require_no_setup(name)
    with contextlib.ExitStack() as session_end:
        with sandbox_lock(name), contextlib.ExitStack() as after_start:
            launch = store.SETTINGS.ready(name)
            mac = mac_of(launch)
            if jobs.gate_ports_of(name) != mac.gate_ports:
                raise KeylessError(f"The gate has given {name} other ports. Run site.yml.")
            _renew_rules(launch, mac)
            if not sessions.running(name):
                _empty_temporary(launch)
            directory = session_end.enter_context(sessions.opened(name, 0o755))
            inside = os.path.realpath(directory / "inside")
            variables = {**terminal, "KEYLESS_SESSION": inside}
            signals = jobs.write_job(Path(inside), launch, jobs.describe(launch, argv, variables, mac.workspace), {})
            session_end.callback(os.close, signals)
            given = [_without_file(one, index, after_start, session_end) for index, one in enumerate(streams)]
            device = next((os.ttyname(stream) for stream in given if os.isatty(stream)), None)
            if device:
                os.chown(device, launch.owner[0], -1)
            group = marks.assign(directory)
            # Seatbelt leaves the environment alone, so none of ours is passed on.
            env = {"PATH": "/usr/bin:/bin", "HOME": "/var/empty", "TMPDIR": str(confinement.temporary(name))}
            command, uid = confinement.command(launch, mac, inside, device), launch.owner[0]
            process = jobs.spawn(
                launch, command, given, cwd=inside, env=env, user=uid, group=group, extra_groups=[group]
            )
            session_end.callback(process.wait)
            session_end.callback(marks.end, directory)
            sessions.begun(name, directory)
        session_end.enter_context(share.enforced(name, directory, mac.gate_ports))
        yield _MacSession(process, signals, "srt" if mac.backend == "srt" else "sandbox-exec", directory)


@contextlib.contextmanager
def held(name: str) -> Iterator[Callable[[], bool]]:
    """Sessions share the Mac's ports and one temporary directory anyway. An idle one keeps that from being emptied."""
    with contextlib.ExitStack() as stack:
        (idle, kept_open), (messages, theirs) = os.pipe(), os.pipe()
        for end in (idle, messages):
            stack.callback(os.close, end)
        feed = stack.enter_context(open(kept_open, "wb", buffering=0))
        with open(theirs, "wb"):
            session = stack.enter_context(started(name, ["/bin/cat"], [idle, theirs, theirs], {}))
        # Closed first, so that the session ends by itself.
        stack.callback(feed.close)
        feed.write(b"\0")
        said = b""
        while not said.endswith(b"\0"):
            if not (select.select([messages], [], [], 60)[0] and (more := os.read(messages, 2000))):
                cause = printable(said.decode("utf-8", "replace").strip())
                raise KeylessError(f"{session.starter} did not start the sandbox: {cause}")
            said += more
        yield lambda: session.process.poll() is None


class _MacSession(Session):
    def __init__(self, process: subprocess.Popen[bytes], signals: int, starter: str, directory: Path) -> None:
        super().__init__(process, signals, starter)
        self._directory = directory

    def wait(self) -> int:
        try:
            return super().wait()
        finally:
            # What the command left running would keep its output open.
            marks.end(self._directory)


def _renew_rules(launch: Launch, mac: Mac) -> None:
    """The rules follow links and repositories, which may have changed since the playbook ran."""
    for bind in launch.binds:
        os.close(trees.open_exactly(bind.dest))
    path = confinement.rules_file(launch.name, mac)
    if mac.backend == "srt":
        files.write_all(files.outdated([files.Entry(path, confinement.srt_text(launch, mac))]))
    else:
        install.apply(install.prepare({path: confinement.seatbelt_policy(launch, mac)}))


def _empty_temporary(launch: Launch) -> None:
    directory = confinement.temporary(launch.name)
    files.remove(directory)
    files.write(files.directory(directory, 0o700, *launch.owner))


def _without_file(stream: int, index: int, after_start: contextlib.ExitStack, end: contextlib.ExitStack) -> int:
    """A pipe in place of a file: programs examine their streams, and Seatbelt judges a file by its path."""
    if not stat.S_ISREG(os.fstat(stream).st_mode):
        return stream
    reader, writer = os.pipe()
    theirs, source, target = (reader, os.dup(stream), writer) if index == 0 else (writer, reader, os.dup(stream))

    def carry() -> None:
        with contextlib.suppress(BrokenPipeError), open(source, "rb") as one, open(target, "wb") as other:
            shutil.copyfileobj(one, other)

    thread = threading.Thread(target=carry, daemon=True)
    # Not before the fork, which is unsafe beside other threads.
    after_start.callback(thread.start)
    after_start.callback(os.close, theirs)
    end.callback(thread.join)
    return theirs
