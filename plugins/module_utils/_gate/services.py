"""The gate's two services: Squid, and the rotation of its logs."""

from __future__ import annotations

from .._base import system
from .._base.files import Entry
from .._systems.services.spec import HEADER, Service
from . import squid, store

_ROTATION_CONFIG = store.CONFIG / "logrotate.conf"
# FreeBSD has newsyslog for this, which runs a program where logrotate takes a script.
_NEWSYSLOG = system.NAME == "freebsd"
_REOPEN = store.CONFIG / "reopen-logs"
# Squid reads the name servers only when it loads. A Mac has none until its network is up, which launchd
# does not wait for, and others on each network. The shell becomes Squid, so $$ names it.
_FOLLOW_NAME_SERVERS = """\
servers() { grep '^nameserver' /etc/resolv.conf 2>/dev/null; }
loaded=$(servers)
while sleep 5 && kill -0 $$ 2>/dev/null; do
    now=$(servers)
    [ "$now" = "$loaded" ] || kill -HUP $$
    loaded=$now
done &
exec "$@"
"""


def gate() -> Service:
    wrapper = ["/bin/sh", "-c", _FOLLOW_NAME_SERVERS, "sh"] if system.NAME == "macos" else []
    return Service("keyless-gate", [*wrapper, *squid.command(), "-N"], store.ACCOUNT, "The sandboxes' gate (Squid)")


def rotation() -> Service:
    """Not the system's daily run: that needs an init system, and an agent can fill a log in less than a day."""
    logrotate = ["logrotate", "--state", str(store.LOGS / ".logrotate-state"), str(_ROTATION_CONFIG)]
    if _NEWSYSLOG:
        logrotate = ["newsyslog", "-r", "-f", str(_ROTATION_CONFIG)]
    command = ["/bin/sh", "-c", "trap 'kill $!; exit 0' TERM; while :; do \"$@\"; sleep 60 & wait; done", "sh"]
    return Service("keyless-gate-logs", command + logrotate, store.ACCOUNT, "Rotation of the gate's logs")


def rotation_helpers() -> list[Entry]:
    script = f"#!/bin/sh\n{HEADER}pkill -USR1 -j none -u {store.ACCOUNT} -x squid || true\n"
    return [Entry(_REOPEN, script, 0o755)] if _NEWSYSLOG else []


def rotation_config(megabytes: int, keep: int) -> Entry:
    if _NEWSYSLOG:
        logs = (f"{store.LOGS}/squid.log", f"{store.DECISIONS}/*.log")
        lines = (f"{log} 640 {keep} {megabytes * 1024} * BGRZp {_REOPEN}\n" for log in logs)
        return Entry(_ROTATION_CONFIG, HEADER + "".join(lines))
    text = f"""{HEADER}{store.LOGS}/squid.log {store.DECISIONS}/*.log {{
    size {megabytes}M
    rotate {keep}
    compress
    delaycompress
    missingok
    nocreate
    sharedscripts
    postrotate
        pkill -USR1 -u {store.ACCOUNT} -x squid || true
    endscript
}}
"""
    return Entry(_ROTATION_CONFIG, text)
