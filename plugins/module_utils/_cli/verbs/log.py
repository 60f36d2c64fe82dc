"""`keyless log`: the gate's and the firewall's decisions, in one stream."""

from __future__ import annotations

import argparse
import contextlib
import heapq
import re
import sys
import time
from collections.abc import Iterable
from typing import Any

from ..._backends.choice import for_this_host
from ..._base import disks
from ..._gate import decisions, opening_log, queries
from ..._gate.charges import Charges, ask_as
from ..._gate.journal.reading import Reading
from ..decisions import as_json, as_text
from ..output import remark, say, say_json
from ..verb import NAME, Verb, argument, flag

_POLL_SECONDS = 0.3
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def log(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    backend.settings.find(name)
    since = 0 if options.since is None else time.time() - options.since
    charges = Charges(lambda path: _ask_the_proxy(name, path), remark)

    def show(sources: Iterable[Iterable[bytes]]) -> None:
        found = heapq.merge(*map(decisions.parsed, sources), key=lambda each: each.time)
        for each in queries.without_probes(found, [] if options.probes else decisions.probe_runs(name)):
            if each.time >= since and not (options.denied and each.allowed):
                charge = charges.of(each)
                say_json(as_json(each, charge), indent=None) if options.json else say(as_text(each, charge))
        sys.stdout.flush()

    for gap in filter(None, (backend.gap_in_the_log(), disks.notice())):
        remark(gap)
    with contextlib.ExitStack() as stack:
        logs = [*([] if options.denied else [opening_log.of(name)]), *queries.logs_of(name)]
        readings = [stack.enter_context(Reading(each, since)) for each in logs]
        show(each.lines() for each in readings)
        while options.follow:
            time.sleep(_POLL_SECONDS)
            show(each.new_lines() for each in readings)
    return 0


def _ask_the_proxy(name: str, path: str) -> dict[str, Any]:
    # What is known so far need not wait for the answer.
    sys.stdout.flush()
    return ask_as(name, path)


def _seconds(text: str) -> int:
    if found := re.fullmatch("([0-9]{1,9})([smhd])", text):
        return int(found[1]) * _UNITS[found[2]]
    raise argparse.ArgumentTypeError(f"{text!r} is not a length of time, such as 90s, 10m, 2h or 1d")


VERB = Verb(
    log,
    "show the gate's and the firewall's decisions",
    [
        NAME,
        flag("--denied", "only refusals"),
        flag("--follow", "go on showing new ones", "-f"),
        argument("--since", metavar="TIME", type=_seconds, help="only those of the last TIME, such as 10m or 2d"),
        flag("--probes", "also those that `keyless verify` caused"),
        flag("--json", "print one JSON object a line"),
    ],
    ["alpha", "alpha --since 2h", "alpha --denied --follow"],
)
