"""Keep a service running with its present definition and files."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..._base import files, roots, system
from ..._base.changes import Run
from ..._base.commands import wait_until
from ..._base.errors import KeylessError
from ..._base.files import Entry
from .launchd import Launchd
from .rcd import Rcd
from .spec import Manager, Service
from .supervisor import Supervisor
from .systemd import Systemd


def manager() -> Manager:
    if system.NAME == "freebsd":
        return Rcd()
    if system.NAME == "macos":
        return Launchd()
    return Systemd() if system.systemd_is_running() else Supervisor()


def needs_restart(service: Service, pending: Mapping[Path, str] | None = None) -> bool:
    """`pending` is the text of watched files that a dry run has not written."""
    outdated = files.outdated([*_entries(service), _receipt(service, pending or {})])
    if outdated or _was_rewritten(service, pending or {}):
        return True
    return manager().pid(service) is None or not manager().is_enabled(service)


def ensure(run: Run, service: Service, pending: Mapping[Path, str] | None = None) -> None:
    run.diffs += files.diffs(files.outdated(_entries(service)))
    if needs_restart(service, pending) and run.does(f"start {service.name}"):
        restart(service)


def restart(service: Service) -> int:
    _receipt_path(service).unlink(missing_ok=True)
    files.write_all(files.outdated(_entries(service)))
    manager().restart(service)
    wait_until(lambda: manager().pid(service), 15)
    pid = manager().pid(service)
    if pid is None:
        raise KeylessError(f"{service.name} did not start. See {manager().log_hint(service)}.")
    files.write(_receipt(service, {}))
    # A file from the future, as after the clock was set back, must not restart the service in every run.
    newest = max(_write_times([_receipt_path(service), service.script, *service.watch]))
    os.utime(_receipt_path(service), ns=(newest, newest))
    return pid


def remove(run: Run, service: Service) -> None:
    exists = service.script.exists() or manager().definition(service).path.exists()
    if exists and run.does(f"remove the service {service.name}"):
        manager().remove(service)
        for path in (_receipt_path(service), service.script):
            path.unlink(missing_ok=True)


def _entries(service: Service) -> list[Entry]:
    return [service.script_entry(), manager().definition(service)]


def _receipt_path(service: Service) -> Path:
    return roots.STATE / "services" / service.name


def _write_times(paths: Iterable[Path]) -> list[int]:
    return [path.stat().st_mtime_ns for path in paths if path.exists()]


def _was_rewritten(service: Service, pending: Mapping[Path, str]) -> bool:
    """Even with the same text as then: someone may have started the service on another text in between."""
    if any(files.read_text(path) != pending[path] for path in service.watch if pending.get(path)):
        return True
    started = _receipt_path(service).stat().st_mtime_ns
    return any(written > started for written in _write_times([service.script, *service.watch]))


def _receipt(service: Service, pending: Mapping[Path, str]) -> Entry:
    """A digest of the watched files at the last start. Unlike a handler, it outlives an interrupted run."""
    digest = hashlib.sha256()
    for path in service.watch:
        text = pending.get(path, files.read_text(path) if path.is_file() else "") or ""
        digest.update(hashlib.sha256(text.encode("utf-8", "surrogateescape")).digest())
    return Entry(_receipt_path(service), digest.hexdigest() + "\n", 0o600)
