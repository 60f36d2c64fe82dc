"""`keyless verify`."""

import argparse

from ..._backends.choice import for_this_host
from ..._base.display import printable
from ..._sandbox.launch import may_run
from ..._sandbox.verify import verify as probe
from ..output import say, say_json
from ..verb import ANY_NAME, JSON, Verb

_STATUS = {"fail": 1, "unknown": 3}


def verify(options: argparse.Namespace) -> int:
    backend = for_this_host()
    names = [options.name] if options.name else [one.name for one in backend.settings.every() if may_run(one.sandbox)]
    report, lines = probe(backend, names), []
    for name, rows in report.items():
        # Parts of a detail come from the sandbox, and must not steer the terminal.
        lines += [name, *(f"  {row['result']:<8}{row['check']}: {printable(row['detail'])}" for row in rows)]
    say_json(report) if options.json else say("\n".join(lines) or "No sandbox is present on this host.")
    results = {row["result"] for rows in report.values() for row in rows}
    return next((status for result, status in _STATUS.items() if result in results), 0)


VERB = Verb(
    verify,
    "probe a sandbox's boundary from inside",
    [ANY_NAME, JSON],
    ["", "alpha --json"],
    "It ends with 0 if all is closed, 1 if something is open, and 3 if a probe could not tell.",
)
