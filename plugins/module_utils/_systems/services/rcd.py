"""Services as rc.d scripts, each kept running by daemon(8)."""

from __future__ import annotations

from pathlib import Path

from ..._base import files
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.files import Entry
from .spec import HEADER, Manager, Service

_SCRIPTS = Path("/usr/local/etc/rc.d")


class Rcd(Manager):
    def definition(self, service: Service) -> Entry:
        if service.stop_signal != "TERM":
            raise KeylessError(f"{service.name} needs SIG{service.stop_signal} to stop, and daemon(8) sends SIGTERM.")
        name = _name(service)
        text = f"""#!/bin/sh
{HEADER}
# PROVIDE: {name}
# REQUIRE: DAEMON
# BEFORE: LOGIN
# KEYWORD: shutdown

. /etc/rc.subr

name={name}
rcvar={name}_enable
pidfile={_pid_file(service, "daemon")}
command=/usr/sbin/daemon
command_args="-f -R 2 -P $pidfile -p {_pid_file(service, "pid")} -S -T {service.name}"
command_args="$command_args -u {service.user} {service.script}"

load_rc_config $name
: ${{{name}_enable:=YES}}
run_rc_command "$1"
"""
        return Entry(_SCRIPTS / name, text, 0o555)

    def pid(self, service: Service) -> int | None:
        return _holder(_pid_file(service, "pid"))

    def restart(self, service: Service) -> None:
        self._stop(service)
        run([str(_SCRIPTS / _name(service)), "onestart"], start_new_session=True, cwd="/")

    def remove(self, service: Service) -> None:
        self._stop(service)
        files.remove(_SCRIPTS / _name(service))

    def log_hint(self, service: Service) -> str:
        return f"/var/log/messages, under {service.name}"

    def _stop(self, service: Service) -> None:
        if _holder(_pid_file(service, "daemon")):
            run([str(_SCRIPTS / _name(service)), "onestop"], timeout=120)


def _name(service: Service) -> str:
    return service.name.replace("-", "_")


def _pid_file(service: Service, kind: str) -> Path:
    # Not in a directory of ours, which would be missing early in a boot.
    return Path(f"/var/run/{service.name}.{kind}")


def _holder(path: Path) -> int | None:
    """daemon(8) keeps a pid file locked, so one that can be locked is stale."""
    text = (files.read_text(path) or "").strip()
    return int(text) if text.isdigit() and files.is_locked(path) else None
