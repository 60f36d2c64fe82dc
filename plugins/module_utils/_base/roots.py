"""Where the collection keeps things on a host. All that it makes lies under these roots."""

from __future__ import annotations

from pathlib import Path

from . import system

PROGRAMS = Path("/opt/keyless")
CONFIG = Path("/etc/keyless")
STATE = Path("/var/lib/keyless")
LOGS = Path("/var/log/keyless")
RUN = Path("/run/keyless" if system.NAME == "linux" else "/var/run/keyless")

COMMAND = Path("/usr/local/bin/keyless")
#: Holds copies of the command's code, and a link to the one in use.
LIBRARY = PROGRAMS / "lib"
CURRENT = LIBRARY / "current"
INSIDE_PROGRAMS = CURRENT / "keyless" / "_inside"
TOOLS = PROGRAMS / "tools"
#: For `keyless eval`, and only where AppArmor lets no other copy make user namespaces.
OWN_BUBBLEWRAP = TOOLS / "bwrap"
TASKS = STATE / "tasks"

ROOTS = (PROGRAMS, CONFIG, STATE, LOGS, RUN)
