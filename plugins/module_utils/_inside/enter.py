"""The first program inside a workstation's sandbox. It runs as the agent, and imports only from this package.

srt cuts its command off from the terminal and from signals, and reports a killed one as a success. So the command
comes in a file, and signals through a pipe.
"""

from __future__ import annotations

import json
import os

from . import job


def main(session: str) -> int:
    with open(os.path.join(session, "job.json"), encoding="utf-8") as file:
        given = json.load(file)
    if "sockets" in given:
        from . import harden

        harden.apply(given["sockets"])
    if given.get("host_ports"):
        from . import host_ports

        host_ports.start(given["host_ports"])
    signals = os.open(os.path.join(session, "signals"), os.O_RDONLY)
    os.read(signals, 1)
    if given["argv"]:
        return job.run(given, signals)
    from . import serve

    return serve.forever()
