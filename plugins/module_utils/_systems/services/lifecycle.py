"""Keep a service running with its present definition and files."""

from __future__ import annotations

import hashlib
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


def needs_restart(run: Run, service: Service) -> bool:
    if files.outdated([*_entries(service), _receipt(service)]) or run.spared.intersection(service.watch):
        return True
    return manager().pid(service) is None or not manager().is_enabled(service)


def ensure(run: Run, service: Service) -> None:
    run.diffs += files.diffs(files.outdated(_entries(service)))
    if needs_restart(run, service) and run.does(f"start {service.name}"):
        restart(service)


def restart(service: Service) -> int:
    _receipt_path(service).unlink(missing_ok=True)
    files.write_all(files.outdated(_entries(service)))
    manager().restart(service)
    wait_until(lambda: manager().pid(service), 15)
    pid = manager().pid(service)
    if pid is None:
        raise KeylessError(f"{service.name} did not start. See {manager().log_hint(service)}.")
    files.write(_receipt(service))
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


def _receipt(service: Service) -> Entry:
    """A digest of the watched files at the last start. Unlike a handler, it outlives an interrupted run."""
    digest = hashlib.sha256()
    for path in filter(Path.is_file, service.watch):
        # The time too: before a file got its old text back, someone may have started the service on another.
        digest.update(hashlib.sha256(b"%d %s" % (path.stat().st_mtime_ns, path.read_bytes())).digest())
    return Entry(_receipt_path(service), digest.hexdigest() + "\n", 0o600)
