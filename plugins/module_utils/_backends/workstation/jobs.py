"""Hand a command to the program that runs first inside a sandbox, and follow it."""

from __future__ import annotations

import contextlib
import json
import os
import resource
import subprocess
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._base import files, listeners, roots
from ..._base.commands import wait_until
from ..._base.errors import KeylessError
from ..._gate import store as gate_store
from ..._sandbox.launch import ssh_key
from .store import Launch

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

    def is_running(self) -> bool:
        """On Linux. An ended process keeps its number until `wait`, so `keyless stop` cannot hit another."""
        return os.waitid(os.P_PID, self.process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None

    def wait(self) -> int:
        status = self.process.wait()
        with contextlib.suppress(BlockingIOError):
            if os.read(self.signals, 1) == _HELLO and status >= 0:
                raise KeylessError(f"{self.starter} did not start the sandbox. Its own message above says why.")
        return status if status >= 0 else 128 - status


def gate_ports_of(name: str) -> tuple[int, int]:
    roster = gate_store.load_roster()
    if name not in roster.callers:
        raise KeylessError(f"The gate does not know {name}. Run site.yml, or the role gate.")
    # Squid closes its ports for a moment when it reloads.
    if not wait_until(lambda: listeners.is_listening("127.0.0.1", roster.base_port), seconds=5):
        raise KeylessError("The gate is not running. Run site.yml to start it.")
    return roster.ports_of(name)


def describe(launch: Launch, argv: Sequence[str], terminal: Mapping[str, str], cwd: str) -> dict[str, Any]:
    env = {**terminal, **launch.variables}
    return {"argv": list(argv), "env": env, "directory": cwd, "home_files": launch.home_files}


def entrance(session: str) -> list[str]:
    """The words after Python's own that run _inside/enter.py."""
    program = "import sys; sys.path.insert(0, sys.argv[1]); from keyless._inside import enter"
    return ["-c", f"{program}; sys.exit(enter.main(sys.argv[2]))", str(roots.CURRENT), session]


def write_job(directory: Path, launch: Launch, job: Mapping[str, Any], more: Mapping[str, str]) -> int:
    """The command and its secrets travel in a file, so that no process list shows them."""
    texts = {"job.json": json.dumps(job), **more}
    if key := ssh_key(launch.sandbox):
        texts["ssh-key"] = key
    files.write(files.directory(directory))
    files.write_all(files.Entry(directory / name, text, 0o400, *launch.owner) for name, text in texts.items())
    os.mkfifo(directory / "signals", 0o400)
    os.chown(directory / "signals", *launch.owner)
    signals = os.open(directory / "signals", os.O_RDWR | os.O_NONBLOCK)
    os.write(signals, _HELLO)
    return signals


def spawn(
    launch: Launch,
    argv: Sequence[str],
    streams: Sequence[int],
    confine: Callable[[], None] = lambda: None,
    **options: Any,
) -> subprocess.Popen[bytes]:
    """`confine` runs in the new process, before it starts any program. No other descriptor is passed on."""

    def before_start() -> None:
        confine()
        if most := launch.sandbox.limits.open_files:
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))

    options.update(zip(("stdin", "stdout", "stderr"), streams))
    try:
        return subprocess.Popen(argv, start_new_session=True, umask=0o022, preexec_fn=before_start, **options)
    except subprocess.SubprocessError as error:
        raise KeylessError(f"The limits of {launch.name} cannot be put in force, so it does not start.") from error
