"""Where the collection keeps things on a host. All that it makes lies under these roots."""

from __future__ import annotations

from pathlib import Path

from . import system

PROGRAMS = Path("/opt/keyless")
CONFIG = Path("/etc/keyless")
STATE = Path("/var/lib/keyless")
LOGS = Path("/var/log/keyless")
RUN = Path("/run/keyless" if system.NAME == "linux" else "/var/run/keyless")

TOOLS = PROGRAMS / "tools"
#: For `keyless eval`, and only where AppArmor lets no other copy make user namespaces.
OWN_BUBBLEWRAP = TOOLS / "bwrap"

ROOTS = (PROGRAMS, CONFIG, STATE, LOGS, RUN)
