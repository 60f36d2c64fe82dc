"""Tell the template's `notify` command about a task. It runs beside the task, which never waits for it."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import signal
import subprocess
import tempfile
import time
from dataclasses import dataclass

from ..._base.commands import SYSTEM_PATH
from ..._base.display import as_plain_text, printable
from ..._base.errors import KeylessError
from .. import templates
from ..backend import Warn
from . import record, summary
from .record import Task

SECONDS = 30
#: An agent can make up host names without end.
MOST_HOSTS = 20
_KEPT_BYTES = 300


@dataclass
class _Call:
    process: subprocess.Popen[bytes]
    errors: int
    deadline: float
    said: bytes = b""

    def failure(self) -> str | None:
        """None while it runs, and empty after a success."""
        status = self.process.poll()
        with contextlib.suppress(BlockingIOError):
            self.said = (self.said + os.read(self.errors, 65536))[-_KEPT_BYTES:]
        if status is None and time.monotonic() < self.deadline:
            return None
        if status is None:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        os.close(self.errors)
        how = f"did not end within {SECONDS} seconds" if status is None else f"ended with status {status}"
        said = printable(as_plain_text(self.said).strip(), keep="\\")
        return "" if status == 0 else f"The notify command {how}" + (f": {said}" if said else ".")


class Notifier:
    def __init__(self, warn: Warn) -> None:
        self._warn = warn
        self._calls: list[_Call] = []
        self._hosts: set[str] = set()

    def refused(self, name: str, host: str) -> None:
        if host not in self._hosts and len(self._hosts) < MOST_HOSTS:
            self._hosts.add(host)
            self._tell(record.find(name), {"event": "refused", "host": host})

    def ended(self, task: Task) -> None:
        self._tell(task, {"event": "ended", "host": None})

    def tend(self) -> None:
        failures = [(call, call.failure()) for call in self._calls]
        self._calls = [call for call, failure in failures if failure is None]
        for failure in filter(None, (failure for _call, failure in failures)):
            self._warn(failure)

    def finish(self) -> None:
        while self._calls:
            time.sleep(0.05)
            self.tend()

    def _tell(self, task: Task, event: dict[str, str | None]) -> None:
        try:
            if command := _declared(task.template):
                self._calls.append(_start(command, task.user, json.dumps({**event, **summary.as_json(task)}) + "\n"))
        except (KeylessError, OSError, subprocess.SubprocessError) as error:
            self._warn(f"The notify command could not be started: {error}")


def _declared(template: str) -> str:
    """As the last run of site.yml that came to its end has left it, and not as it was at the handover."""
    stored = templates.FORMAT.load(templates.FILE)
    return next((each.notify for each in (stored.host.kept if stored else ()) if each.name == template), "")


def _start(command: str, uid: int, text: str) -> _Call:
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        raise KeylessError(f"no account has the uid {uid}.") from None

    def become_the_user() -> None:
        os.initgroups(account.pw_name, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(uid)
        with contextlib.suppress(OSError):
            os.chdir(account.pw_dir)
        # It outlasts the exec, so the command ends even if the runner is killed.
        signal.alarm(SECONDS + 5)

    names = dict.fromkeys(("USER", "LOGNAME"), account.pw_name)
    with tempfile.TemporaryFile() as given:
        given.write(text.encode())
        given.seek(0)
        # So that the command can open /dev/stdin.
        os.fchown(given.fileno(), uid, account.pw_gid)
        errors, theirs = os.pipe()
        with open(theirs, "wb"):
            # Only Linux asks who owns a pipe, when /dev/stderr is opened. The others refuse this.
            with contextlib.suppress(OSError):
                os.fchown(theirs, uid, account.pw_gid)
            process = subprocess.Popen(
                ["bash", "-c", command, "notify"],
                stdin=given,
                stdout=subprocess.DEVNULL,
                stderr=theirs,
                cwd="/",
                env={**os.environ, **names, "PATH": SYSTEM_PATH, "HOME": account.pw_dir},
                start_new_session=True,
                preexec_fn=become_the_user,
            )
    os.set_blocking(errors, False)
    return _Call(process, errors, time.monotonic() + SECONDS)
