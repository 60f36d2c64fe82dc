"""`keyless log`: the gate's and the firewall's decisions, in one stream."""

import argparse
import contextlib
import sys
import time

from ..._backends.choice import for_this_host
from ..._base.display import printable
from ..._gate.decisions import Decision, Tail, rotated
from ..decisions import as_json, firewall_log, without_probes
from ..output import say, say_json, timestamp
from ..verb import NAME, Verb, flag

_POLL_SECONDS = 0.3


def as_text(decision: Decision) -> str:
    verdict = "allowed" if decision.allowed else "DENIED"
    details = [*([] if decision.allowed else [decision.reason]), *([str(decision.status)] if decision.status else [])]
    request = printable(f"{decision.action} {decision.target}")
    return f"{timestamp(decision.time)}  {decision.by:<8}  {verdict:<7}  {request}  {' '.join(details)}".rstrip()


def log(options: argparse.Namespace) -> int:
    backend, name = for_this_host(), options.name
    backend.settings.find(name)

    def show(found: list[Decision]) -> None:
        found = found if options.probes or not found else without_probes(name, found)
        for each in sorted(found, key=lambda each: each.time):
            if not (options.denied and each.allowed):
                say_json(as_json(each), indent=None) if options.json else say(as_text(each))
        sys.stdout.flush()

    following = backend.following_firewall(name) if options.follow else contextlib.nullcontext(list)
    with contextlib.closing(Tail(name)) as tail, following as live:
        stored = firewall_log(backend)(name)
        show([*rotated(name), *tail.read(), *stored])
        while options.follow:
            time.sleep(_POLL_SECONDS)
            show([*tail.read(), *(each for each in live() if each not in stored)])
    return 0


VERB = Verb(
    log,
    "show the gate's and the firewall's decisions",
    [
        NAME,
        flag("--denied", "only refusals"),
        flag("--follow", "go on showing new ones", "-f"),
        flag("--probes", "also those that `keyless verify` caused"),
        flag("--json", "print one JSON object a line"),
    ],
    ["alpha", "alpha --denied --follow"],
)
