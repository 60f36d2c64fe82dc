"""`keyless services`."""

import argparse
import contextlib
import os
import sys
import time
from typing import Any

from ..._backends.choice import for_this_host
from ..._base import display
from ..._base.errors import KeylessError
from ..._model.sandbox import Confinement
from ..._sandbox import preparation
from ..._sandbox.live import control, marks
from ..._sandbox.live.services import logs
from .. import alive
from ..output import say, say_json
from ..verb import JSON, NAME, Verb, argument, either, flag


def services(options: argparse.Namespace) -> int:
    backend, name, chosen = for_this_host(), options.name, options.service
    sandbox = backend.settings.find(name).sandbox
    if chosen is not None and chosen not in sandbox.services:
        raise KeylessError(f"{name} has no service {chosen!r}. It has: {', '.join(sandbox.services) or 'none'}.")
    if chosen is None and (options.follow or options.restart):
        options.refuse("name a service")
    if options.restart:
        if chosen not in (control.report(name) or {}).get("services", ()):
            raise KeylessError(f"The services of {name} do not run. `keyless up {name}` starts them, or says why not.")
        marks.place(name, f"restart-{chosen}").touch()
        alive.wait_for(backend, name)
    rows = {each: row for each, row in _rows(sandbox).items() if chosen in (None, each)}
    if options.json:
        say_json(rows)
    elif chosen and not options.restart:
        _show_log(name, chosen, options.follow)
    else:
        lines = [
            (each, row["state"], str(row["restarts"]), display.printable(row["command"])) for each, row in rows.items()
        ]
        say(
            display.table([("SERVICE", "STATE", "RESTARTS", "COMMAND"), *lines]) if rows else f"{name} has no services."
        )
    return 0


def _rows(sandbox: Confinement) -> dict[str, dict[str, Any]]:
    seen = (control.report(sandbox.name) or {}).get("services", {})
    state = "waits for setup" if preparation.setup_is_unfinished(sandbox) else "is down"
    unseen = {"running": False, "state": state, "restarts": 0, "last_status": None}
    return {each: {**seen.get(each, unseen), "command": command} for each, command in sandbox.services.items()}


def _show_log(name: str, service: str, follow: bool) -> None:
    #: How much has been shown of each file, by its inode, which a rotation keeps.
    shown: dict[int, int] = {}
    while True:
        before, shown = shown, {}
        for path in logs(name, service):
            with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
                inode = os.fstat(file.fileno()).st_ino
                file.seek(before.get(inode, 0))
                sys.stdout.write(display.printable(display.as_plain_text(file.read()), keep="\n\t\\"))
                shown[inode] = file.tell()
        if not follow:
            return
        sys.stdout.flush()
        time.sleep(0.2)


VERB = Verb(
    services,
    "list a sandbox's services, show the log of one, or restart it",
    [
        *(NAME, argument("service", metavar="SERVICE", nargs="?", help="show its log")),
        either(flag("--follow", "go on showing it", "-f"), flag("--restart", "restart it"), JSON),
    ],
    ["alpha", "alpha web --follow", "alpha web --restart"],
)
