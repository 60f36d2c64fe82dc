"""`keyless verify`."""

import argparse

from ..._backends.choice import for_this_host
from ..._base import progress
from ..._base.display import printable
from ..._gate import register
from ..._sandbox import last_verify
from ..._sandbox.launch import may_run
from ..._sandbox.verify import verify as probe
from ..output import remark, say, say_json
from ..verb import ANY_NAME, JSON, Verb, flag

_STATUS = {"fail": 1, "unknown": 3}


def verify(options: argparse.Namespace) -> int:
    backend = for_this_host()
    every = () if options.name else backend.settings.every()
    may = {one.name: may_run(one.sandbox) and not register.obstacle(one.name) for one in every}
    names = [options.name] if options.name else [name for name in may if may[name]]
    with progress.step("Probing"):
        report, lines = probe(backend, names, options.all_files), []
    for name, rows in report.items():
        # Parts of a detail come from the sandbox, and must not steer the terminal.
        lines += [name, *(f"  {row['result']:<8}{row['check']}: {printable(row['detail'])}" for row in rows)]
    say_json(report) if options.json else say("\n".join(lines) or "No sandbox is present on this host.")
    for problem in last_verify.note(report):
        remark(problem)
    if stopped := [name for name in may if not may[name]]:
        remark(f"Stopped, and so not probed: {', '.join(stopped)}.")
    for name, rows in report.items():
        if short := [f"{row['check']} ({row['result']})" for row in rows if row["result"] != "pass"]:
            remark(f"Not a full pass for {name}: {', '.join(short)}.")
    results = {row["result"] for rows in report.values() for row in rows}
    return next((status for result, status in _STATUS.items() if result in results), 0)


VERB = Verb(
    verify,
    "probe a sandbox's boundary from inside",
    [ANY_NAME, flag("--all-files", "search for keys however many files there are"), JSON],
    ["", "alpha --json"],
    "It ends with 1 if a check fails, and 3 if a probe could not tell. A partial check alone ends it with 0.",
)
