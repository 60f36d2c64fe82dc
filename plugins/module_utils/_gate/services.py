"""The gate's services: Squid, the keeper of its logs, and the timer of its openings."""

from __future__ import annotations

from collections.abc import Mapping

from .._base import roots, system
from .._base.changes import Run
from .._base.files import Entry
from .._model.host import GateSettings
from .._systems.services.spec import HEADER, Service
from . import squid, store

LOG_KEEPER = "keyless-gate-logs"
TIMER = "keyless-gate-timer"
PROGRAMS = roots.PROGRAMS / "gate"
_KEEPER = PROGRAMS / "keep-logs"
_OF_THE_FIRST_RELEASE = (store.CONFIG / "logrotate.conf", store.CONFIG / "reopen-logs", store.LOGS / ".logrotate-state")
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


def timer() -> Service:
    """The first `keyless allow` installs it."""
    return Service(TIMER, [str(roots.COMMAND), "--expire"], "root", "Ends the gate's openings", is_hardened=False)


def log_keeper(settings: GateSettings) -> Service:
    logs = [str(store.DECISIONS), str(store.LOGS / "squid.log")]
    outside_jails = ["-j", "none"] if system.NAME == "freebsd" else []
    reopen = ["pkill", "-USR1", *outside_jails, "-u", store.ACCOUNT, "-x", "squid"]
    command = [str(_KEEPER), *logs, str(settings.log_megabytes << 20), str(settings.logs_kept), *reopen]
    watched = [_KEEPER, *sorted(PROGRAMS.glob("journal/*.py"))]
    return Service(LOG_KEEPER, command, store.ACCOUNT, "Keeps the gate's logs", watch=watched)


def install_log_keeper(sources: Mapping[str, str], python: str, run: Run) -> None:
    """Apart from the `keyless` command's copy, since the gate's role runs first, and also alone."""
    program = f"""#!{python} -ISB
{HEADER}import sys

sys.path.insert(0, "{PROGRAMS}")
from journal.keeper import main

main(sys.argv[1:])
"""
    code = (Entry(PROGRAMS / "journal" / name, text, secret=True) for name, text in sources.items())
    run.write([*code, Entry(_KEEPER, program, 0o755)], "install the keeper of the gate's logs")
    run.remove(*_OF_THE_FIRST_RELEASE)
