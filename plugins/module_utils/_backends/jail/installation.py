"""What all of a host's jails share: the `keyless` command, the keeper and its services, and the template."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path

from ..._base import files, roots
from ..._base.changes import Run
from ..._base.errors import KeylessError
from ..._base.files import Entry
from ..._systems.bastille.config import Config
from ..._systems.services import lifecycle
from ..._systems.services.spec import HEADER, Service

COMMAND = Path("/usr/local/bin/keyless")
KEEPER = roots.PROGRAMS / "bin" / "keeper"
LIBRARY = roots.PROGRAMS / "lib" / "keyless"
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


def _program(path: Path, module: str) -> Entry:
    text = f"""#!{os.path.realpath(sys.executable)} -IS
{HEADER}import sys

sys.path.insert(0, "{LIBRARY.parent}")
from keyless.{module} import main

sys.exit(main(sys.argv[1:]))
"""
    return Entry(path, text, 0o755)


def _watchdog(library: Mapping[str, str]) -> Service:
    watch = [KEEPER, *(LIBRARY / name for name in sorted(library))]
    return Service("keyless-watchdog", [str(KEEPER), "watch"], description="Stops unconfined jails", watch=watch)


def _command_is_ours() -> bool:
    return HEADER in (files.read_text(COMMAND) or "")


def install(library: Mapping[str, str], template: Mapping[str, str], config: Config, run: Run) -> None:
    if COMMAND.exists() and not _command_is_ours():
        raise KeylessError(f"{COMMAND} exists and was not made by this collection. Move it away.")
    outdated = files.outdated(
        [
            *(Entry(LIBRARY / name, text) for name, text in library.items()),
            *(Entry(config.templates / TEMPLATE / name, text) for name, text in template.items()),
            _program(COMMAND, "_cli.main"),
            _program(KEEPER, "_backends.jail.keeper"),
            _BOOT_SCRIPT,
        ]
    )
    surplus = files.stale_sources(LIBRARY, library)
    if (outdated or surplus) and run.does("install the keyless command, the start check and the template"):
        files.write_all(outdated)
        for path in surplus:
            path.unlink()
    if lifecycle.observe(_watchdog(library)).needs_restart and run.does("start the watchdog"):
        lifecycle.restart(_watchdog(library))


def uninstall(config: Config, run: Run) -> None:
    if lifecycle.exists(_watchdog({})) and run.does("remove the watchdog"):
        lifecycle.remove(_watchdog({}))
    own = (KEEPER.parent, LIBRARY.parent, _BOOT_SCRIPT.path, config.templates / TEMPLATE)
    paths = [*([COMMAND] if _command_is_ours() else []), *(path for path in own if path.exists())]
    if paths and run.does("remove the keyless command, the start check and the template"):
        for path in paths:
            files.remove(path)
