"""Services under a supervisord instance of our own, for hosts where no init system runs."""

from __future__ import annotations

import socket
from typing import Any

from ..._base import files, roots
from ..._base.commands import find_program, run, wait_until
from ..._base.errors import KeylessError
from ..._base.files import Entry
from .. import apt
from .spec import HEADER, Manager, Service

_PROGRAMS = roots.CONFIG / "supervisor"
_CONFIG = roots.CONFIG / "supervisord.conf"
_SOCKET = roots.RUN / "supervisor.sock"
_LOG = roots.LOGS / "supervisord.log"
_CONFIG_TEXT = f"""{HEADER}[supervisord]
logfile={_LOG}
pidfile={roots.RUN}/supervisord.pid
directory=/
user=root
minfds=4096
umask=077

[unix_http_server]
file={_SOCKET}
chmod=0700

[supervisorctl]
serverurl=unix://{_SOCKET}

[rpcinterface:supervisor]
supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface

[include]
files={_PROGRAMS}/*.conf
"""


class Supervisor(Manager):
    def definition(self, service: Service) -> Entry:
        text = f"""{HEADER}[program:{service.name}]
command={service.script}
user={service.user}
stopsignal={service.stop_signal}
stopwaitsecs=30
killasgroup=true
umask=022
autorestart=true
startretries=1000
redirect_stderr=true
stdout_logfile={self.log_hint(service)}
stdout_logfile_maxbytes=10MB
stdout_logfile_backups=3
"""
        return Entry(_PROGRAMS / f"{service.name}.conf", text)

    def pid(self, service: Service) -> int | None:
        return _pid(service.name)

    def restart(self, service: Service) -> None:
        if _pid() is None:
            _start_supervisord()
        else:
            _control("stop", service.name)
            _control("update", service.name)
            _control("start", service.name)

    def remove(self, service: Service) -> None:
        self.definition(service).path.unlink(missing_ok=True)
        if _pid() is not None:
            _control("update", service.name)
            if self.pid(service) is not None:
                raise KeylessError(f"{service.name} did not stop. See {_LOG}.")
        for log in roots.LOGS.glob(f"{service.name}.log*"):
            log.unlink()
        if not any(_PROGRAMS.glob("*.conf")):
            _stop_supervisord()


def _control(*words: str) -> str:
    # Its status is non-zero for "already stopped" and the like, so callers check the outcome instead.
    return run(["supervisorctl", "--configuration", str(_CONFIG), *words], check=False).stdout.strip()


def _pid(*program: str) -> int | None:
    """The process of a program or, with none named, of supervisord."""
    # Not by supervisorctl, whose start takes longer than a whole task that has nothing to do.
    import xmlrpc.client

    call = xmlrpc.client.dumps(program, "supervisor.getProcessInfo" if program else "supervisor.getPID").encode()
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as reply:
            connection.settimeout(60)
            connection.connect(str(_SOCKET))
            connection.sendall(b"POST /RPC2 HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s" % (len(call), call))
            body = reply.read().partition(b"\r\n\r\n")[2]
        answer: Any = xmlrpc.client.loads(body.decode())[0][0] if body else None
    except (FileNotFoundError, ConnectionError, xmlrpc.client.Fault):
        return None
    return (answer["pid"] if program and answer else answer) or None


def _start_supervisord() -> None:
    if find_program("supervisord") is None:
        apt.install(["supervisor"], ["supervisor.service"])
    files.write_all([files.directory(roots.RUN), files.directory(roots.LOGS), Entry(_CONFIG, _CONFIG_TEXT)])
    run(["env", "-i", find_program("supervisord") or "supervisord", "--configuration", str(_CONFIG)])
    if not wait_until(_pid, 30):
        raise KeylessError(f"supervisord did not start. See {_LOG}.")


def _stop_supervisord() -> None:
    if _pid() is not None:
        _control("shutdown")
        if not wait_until(lambda: not _SOCKET.exists(), 30):
            raise KeylessError(f"supervisord did not stop. See {_LOG}.")
    for path in (_PROGRAMS, _CONFIG, _SOCKET, *roots.LOGS.glob("supervisord.log*")):
        files.remove(path)
