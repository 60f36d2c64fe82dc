"""Services as LaunchDaemons. Unlike a user's jobs, they run without a login and may reach the local network."""

from __future__ import annotations

import plistlib
import re
from pathlib import Path

from ..._base import files
from ..._base.commands import run, wait_until
from ..._base.errors import KeylessError
from ..._base.files import Entry
from .spec import Manager, Service

_DAEMONS = Path("/Library/LaunchDaemons")
_NO_SUCH_SERVICE = 113
_STOP_SECONDS = 30


class Launchd(Manager):
    def definition(self, service: Service) -> Entry:
        job = {
            "Label": _label(service),
            "ProgramArguments": [str(service.script)],
            "UserName": service.user,
            "KeepAlive": True,
            "ExitTimeOut": _STOP_SECONDS,
            # Otherwise launchd throttles its processor time and disk.
            "ProcessType": "Interactive",
            "SoftResourceLimits": {"NumberOfFiles": 8192},
            "StandardOutPath": self.log_hint(service),
            "StandardErrorPath": self.log_hint(service),
        }
        return Entry(_DAEMONS / f"{_label(service)}.plist", plistlib.dumps(job).decode())

    def pid(self, service: Service) -> int | None:
        found = re.search(r"^\tpid = (\d+)$", _state(service) or "", re.MULTILINE)
        return int(found[1]) if found else None

    def is_enabled(self, service: Service) -> bool:
        overrides = run(["launchctl", "print-disabled", "system"]).stdout
        return not re.search(rf'"{re.escape(_label(service))}" => (disabled|true)', overrides)

    def restart(self, service: Service) -> None:
        # Not `kickstart`, which would keep the old definition.
        self._unload(service)
        log = Path(self.log_hint(service))
        files.write(Entry(log, _last_lines(log), 0o600, service.user))
        run(["launchctl", "enable", _target(service)])
        run(["launchctl", "bootstrap", "system", str(self.definition(service).path)])

    def remove(self, service: Service) -> None:
        self._unload(service)
        for path in (self.definition(service).path, Path(self.log_hint(service))):
            path.unlink(missing_ok=True)

    def _unload(self, service: Service) -> None:
        if _state(service) is None:
            return
        # launchd itself only sends TERM. Both commands fail if the program has just ended, so the outcome is checked.
        if service.stop_signal != "TERM":
            run(["launchctl", "kill", f"SIG{service.stop_signal}", _target(service)], check=False)
        run(["launchctl", "bootout", _target(service)], check=False)
        if not wait_until(lambda: _state(service) is None, 2 * _STOP_SECONDS):
            raise KeylessError(f"{service.name} did not stop. See `launchctl print {_target(service)}`.")


def _label(service: Service) -> str:
    return f"keyless.sandbox.{service.name.removeprefix('keyless-')}"


def _target(service: Service) -> str:
    return f"system/{_label(service)}"


def _state(service: Service) -> str | None:
    """None if the job is not loaded."""
    result = run(["launchctl", "print", _target(service)], check=False)
    if result.returncode not in (0, _NO_SUCH_SERVICE):
        raise KeylessError(f"launchctl cannot tell the state of {service.name}: {result.stderr.strip()}")
    return result.stdout if result.returncode == 0 else None


def _last_lines(log: Path) -> str:
    """launchd rotates no log, so each restart shortens it."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - 2**20))
        return file.read().decode("utf-8", "surrogateescape")
