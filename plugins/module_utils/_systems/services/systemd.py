"""Services as systemd units."""

from __future__ import annotations

from pathlib import Path

from ..._base.commands import run
from ..._base.files import Entry
from .spec import HEADER, Manager, Service

_HARDENING = "NoNewPrivileges=yes\nPrivateTmp=yes\nProtectHome=yes\nProtectSystem=full"


class Systemd(Manager):
    def definition(self, service: Service) -> Entry:
        after = "".join(f" {name}.service" for name in service.after)
        on_a_shortage = "OOMPolicy=continue\n" * service.outlasts_its_children
        text = f"""{HEADER}[Unit]
Description={service.description.replace("%", "%%")}
Wants=network-online.target
After=network-online.target{after}
StartLimitIntervalSec=0

[Service]
ExecStart={service.script}
User={service.user}
KillSignal=SIG{service.stop_signal}
KillMode=mixed
Restart=always
RestartSec=2
{on_a_shortage}{_HARDENING if service.is_hardened else "TasksMax=infinity"}

[Install]
WantedBy=multi-user.target
"""
        return Entry(Path("/etc/systemd/system") / _unit(service), text)

    def pid(self, service: Service) -> int | None:
        return int(run(["systemctl", "show", "--value", "--property=MainPID", _unit(service)]).stdout) or None

    def is_enabled(self, service: Service) -> bool:
        return run(["systemctl", "is-enabled", _unit(service)], check=False).stdout.strip() == "enabled"

    def restart(self, service: Service) -> None:
        run(["systemctl", "daemon-reload"])
        run(["systemctl", "enable", _unit(service)])
        run(["systemctl", "restart", _unit(service)])

    def remove(self, service: Service) -> None:
        path = self.definition(service).path
        if path.exists():
            run(["systemctl", "disable", "--now", _unit(service)])
            path.unlink()
            run(["systemctl", "daemon-reload"])
            run(["systemctl", "reset-failed", _unit(service)], check=False)

    def log_hint(self, service: Service) -> str:
        return f"journalctl -u {service.name}"


def _unit(service: Service) -> str:
    return f"{service.name}.service"
