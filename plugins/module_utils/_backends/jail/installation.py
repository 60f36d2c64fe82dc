"""What all of a host's jails share: the keeper and its services, and the template."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from ..._base import files, roots
from ..._base.changes import Run
from ..._base.commands import lasting_python
from ..._base.files import Entry
from ..._gate.store import FIREWALL_LOGS
from ..._sandbox import installation
from ..._systems.bastille.config import Config
from ..._systems.services import lifecycle
from ..._systems.services.spec import HEADER, Service

KEEPER = roots.PROGRAMS / "bin" / "keeper"
TEMPLATE = "keyless/agent"
_BOOT_SCRIPT = Entry(
    Path("/usr/local/etc/rc.d/keyless_jails"),
    f"""#!/bin/sh
{HEADER}
# PROVIDE: keyless_jails
# REQUIRE: LOGIN bastille

. /etc/rc.subr

name=keyless_jails
desc="Start the sandboxes of keyless.sandbox"
rcvar=keyless_jails_enable
start_cmd="{KEEPER} boot"
stop_cmd=:

load_rc_config $name
: ${{keyless_jails_enable:=YES}}
run_rc_command "$1"
""",
    0o555,
)


_WATCHDOG = Service(
    "keyless-watchdog", [str(KEEPER), "watch"], description="Stops unconfined jails", watch=[KEEPER, installation.STAMP]
)
_RECORDER = Service(
    "keyless-firewall-log", [str(KEEPER), "record"], description="Logs what pf refuses each jail", watch=_WATCHDOG.watch
)


def install(library: Mapping[str, str], template: Mapping[str, str], config: Config, run: Run) -> None:
    is_new = installation.install(library, lasting_python(), run)
    keeper = installation.program(KEEPER, lasting_python(), "_backends.jail.keeper")
    outdated = files.outdated(
        [*(Entry(config.templates / TEMPLATE / name, text) for name, text in template.items()), keeper, _BOOT_SCRIPT]
    )
    if outdated and run.does("install the start check and the template"):
        files.write_all(outdated)
    for service, change in ((_WATCHDOG, "start the watchdog"), (_RECORDER, f"start {_RECORDER.name}")):
        if (is_new or keeper in outdated or lifecycle.needs_restart(run, service)) and run.does(change):
            lifecycle.restart(service)


def uninstall(config: Config, run: Run) -> None:
    lifecycle.remove(run, _WATCHDOG)
    lifecycle.remove(run, _RECORDER)
    run.remove(FIREWALL_LOGS, KEEPER.parent, _BOOT_SCRIPT.path, config.templates / TEMPLATE)
