"""The socat that carries a sandbox's connections to the gate, each from that sandbox's own loopback address.

srt starts it outside the sandbox's network namespace, where the agent cannot change it.
"""

from __future__ import annotations

from ..._base import roots
from ..._base.files import Entry

SOURCE_VARIABLE = "KEYLESS_GATE_SOURCE"
# 0:24 is IP_BIND_ADDRESS_NO_PORT. Without it, each connection would take a port from the whole host for a minute.
# It tries again because Squid closes its ports while it reloads, as it does for every new copy and opening.
PROGRAM = Entry(
    roots.TOOLS / "socat",
    f"""#!/bin/sh
case $2 in
TCP:*) exec socat "$1" "$2,bind=${{{SOURCE_VARIABLE}:?}},setsockopt-listen=0:24:1,retry=40,interval=0.05" ;;
esac
exec socat "$@"
""",
    0o755,
)
