"""Start a command in a sandbox on Linux. Whatever cannot be put in force stops the start."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import platform
import resource
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..._base import files, listeners, trees
from ..._base.commands import SYSTEM_PATH, wait_until
from ..._base.errors import KeylessError
from ..._gate import brake
from ..._gate import store as gate_store
from ..._sandbox.agent_setup import SSH_KEY_SECRET
from ..workstation import sessions, store
from ..workstation.store import Launch
from . import cgroups, git_redirects, view

_KEYCTL = {"x86_64": 250, "aarch64": 219}
_JOIN_SESSION_KEYRING = 1
# The program inside reads this from the signal pipe first. If it is still there, the sandbox never started.
_HELLO = b"\0"


@dataclass(frozen=True)
class Session:
    process: subprocess.Popen[bytes]
    signals: int
    starter: str = "srt"

    def send_signal(self, number: int) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self.signals, bytes([number]))

    def wait(self) -> int:
        status = self.process.wait()
        with contextlib.suppress(BlockingIOError):
            if os.read(self.signals, 1) == _HELLO and status >= 0:
                raise KeylessError(f"{self.starter} did not start the sandbox. Its own message above says why.")
        return status if status >= 0 else 128 - status


def find(name: str) -> Launch:
    """Stopped or not."""
    known = store.names_in(store.CONFIG)
    launch = store.load_launch(name) if name in known else None
    if launch is None:
        listing = f"There are: {', '.join(known)}." if known else "Declare one and run site.yml."
        if name in store.names_in(store.WORK):
            listing = "Its files are kept. To review them, list it with state: stopped, and run site.yml."
        raise KeylessError(f"There is no sandbox {name!r} on this host. {listing}")
    return launch


def load(name: str) -> Launch:
    launch = find(name)
    brake.require_off(name, launch.state)
    return launch


@contextlib.contextmanager
def started(name: str, argv: Sequence[str], streams: Sequence[int], terminal: Mapping[str, str]) -> Iterator[Session]:
    with contextlib.ExitStack() as session_end:
        with files.locked(store.LOCK), contextlib.ExitStack() as after_start:
            launch = load(name)
            gate_ports = gate_ports_of(name)
            directory = session_end.enter_context(sessions.opened(name))
            settings = {"srt.json": json.dumps(view.srt_settings(launch, gate_ports))}
            signals = write_job(directory / "inside", launch, argv, terminal, view.PLACES.workspace, settings)
            session_end.callback(os.close, signals)
            session_end.callback(_release_limits, name)
            session_end.callback(_undo_git_redirects, launch)
            entrance = cgroups.prepare(name, launch.limits)
            descriptors = {}
            for bind in launch.binds:
                descriptors[bind] = trees.open_exactly(bind.source if bind.shared else os.path.realpath(bind.source))
                after_start.callback(os.close, descriptors[bind])
            options = view.layout(launch, descriptors, directory / "inside")
            (directory / "layout").write_bytes(b"".join(os.fsencode(word) + b"\0" for word in options))
            layout = after_start.enter_context((directory / "layout").open("rb")).fileno()
            for stream in set(streams):
                # So that the agent can open /dev/stdout and the like.
                os.fchown(stream, launch.uid, launch.gid)
            try:
                process = subprocess.Popen(
                    view.command(launch, layout, entrance.words),
                    stdin=streams[0],
                    stdout=streams[1],
                    stderr=streams[2],
                    cwd="/",
                    env={"PATH": SYSTEM_PATH, "HOME": "/nonexistent"},
                    pass_fds=[layout, *descriptors.values()],
                    start_new_session=True,
                    umask=0o022,
                    preexec_fn=lambda: _confine(entrance.files, launch.limits["open_files"]),
                )
            except subprocess.SubprocessError as error:
                raise KeylessError(f"The limits of {name} cannot be put in force, so it does not start.") from error
            session_end.callback(process.wait)
            session_end.callback(process.kill)
            (directory / "pid").write_text(str(process.pid))
        yield Session(process, signals)


def gate_ports_of(name: str) -> tuple[int, int]:
    roster = gate_store.load_roster()
    if name not in roster.callers:
        raise KeylessError(f"The gate does not know {name}. Run site.yml, or the role gate.")
    # Squid closes its ports for a moment when it reloads.
    if not wait_until(lambda: listeners.is_listening("127.0.0.1", roster.base_port), seconds=5):
        raise KeylessError("The gate is not running. Run site.yml to start it.")
    return roster.ports_of(name)


def write_job(
    directory: Path, launch: Launch, argv: Sequence[str], terminal: Mapping[str, str], cwd: str, more: Mapping[str, str]
) -> int:
    """The command and its secrets travel in a file, so that no process list shows them."""
    secrets = dict(launch.secrets)
    ssh_key = secrets.pop(SSH_KEY_SECRET, None)
    job = {
        "argv": list(argv),
        "env": {**terminal, **launch.env, **secrets},
        "directory": cwd,
        "home_files": launch.home_files,
    }
    texts = {"job.json": json.dumps(job), **more}
    if ssh_key:
        texts[Path(view.PLACES.ssh_key).name] = ssh_key.replace("\r\n", "\n").strip() + "\n"
    files.write(files.directory(directory))
    files.write_all(files.Entry(directory / name, text, 0o400, launch.uid, launch.gid) for name, text in texts.items())
    os.mkfifo(directory / "signals", 0o400)
    os.chown(directory / "signals", launch.uid, launch.gid)
    signals = os.open(directory / "signals", os.O_RDWR | os.O_NONBLOCK)
    os.write(signals, _HELLO)
    return signals


def _confine(groups: Sequence[Path], open_files: int | None) -> None:
    """Runs in the new process, before it starts any program."""
    for group in groups:
        group.write_text("0")
    if open_files:
        resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))
    # The operator's session keyring would be inherited, whatever the uid.
    if platform.machine() in _KEYCTL:
        ctypes.CDLL(None).syscall(_KEYCTL[platform.machine()], _JOIN_SESSION_KEYRING, None)


def _undo_git_redirects(launch: Launch) -> None:
    git_redirects.undo(str(one) for bind in launch.binds for one in view.repositories_in(bind))


def _release_limits(name: str) -> None:
    # Under the lock, or another launcher could lose the group between making and joining it.
    with files.locked(store.LOCK):
        cgroups.release(name)
