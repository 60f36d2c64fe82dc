"""`keyless status`."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from .._base import display, system
from .._base.errors import KeylessError
from .._gate import brake, spend, store, wanted
from .._gate.wanted import Wanted
from .._sandbox.backend import Operations, Usage
from .._sandbox.review.work import operations
from . import log
from .output import remark, say, say_json

_DAY = 24 * 3600
_REFUSALS_SHOWN = 5


def status(options: argparse.Namespace) -> int:
    host, gate, firewall = operations(), wanted.load(), log.firewall_lines()
    rows = {name: _row(host, gate, name, firewall) for name in ([options.name] if options.name else host.names())}
    problems = _add_spend(rows, gate)
    if options.json:
        say_json(rows)
    else:
        say(_as_text(rows) if rows else "No sandbox is set up on this host.")
    for problem in problems:
        remark(problem)
    return 3 if problems else 0


def _state(name: str, declared: str, usage: Usage) -> tuple[str, str]:
    if brake.is_on(name):
        return "stopped", brake.notice(name)
    if declared != "present":
        return "stopped", f"{name} has state: stopped in the inventory."
    if usage.running or system.NAME != "freebsd":
        return "running" if usage.running else "idle", ""
    cause = f"The watchdog stopped {name}, because {usage.lapse}" if usage.lapse else f"{name} does not run"
    return "down", f"{cause}. Run site.yml."


def _row(host: Operations, gate: Wanted, name: str, firewall: Sequence[str]) -> dict[str, Any]:
    settings, usage = host.settings(name), host.usage(name)
    state, note = _state(name, settings.state, usage)
    limits, budget = settings.declared["limits"], gate.sandbox(name)["budget"]
    refusals = [each for each in log.recent(name, time.time() - _DAY, firewall) if not each.allowed]
    kill_note, kill = usage.memory_kill or ("", None)
    return {
        "state": state,
        "note": f"{note} {kill_note}".strip(),
        "address": usage.address or None,
        "disk": {"used": usage.disk, "limit": limits["disk"]},
        "memory": {"used": usage.memory, "limit": limits["memory"]},
        "last_memory_kill": kill,
        "spend": {"used": None, "limit": budget["usd"], "per": budget["per"]},
        "refusals": len(refusals),
        "last_refusals": [log.as_json(each) for each in refusals[-_REFUSALS_SHOWN:]],
    }


def _add_spend(rows: Mapping[str, dict[str, Any]], gate: Wanted) -> list[str]:
    problems = []
    for name, row in rows.items():
        key = store.load_key(name)
        # The proxy answers nothing to the key of a sandbox whose state is stopped.
        if gate.upstream and key and gate.sandbox(name)["state"] == "present":
            try:
                row["spend"]["used"] = spend.dollars(gate.upstream, key)
            except spend.Unreachable as error:
                return [f"Spend is unknown. {error}"]
            except KeylessError as error:
                problems.append(f"{name}: {error}")
    return problems


def _of(figure: Mapping[str, Any], show: Callable[[float], str]) -> str:
    used = "?" if figure["used"] is None else show(figure["used"])
    if figure["limit"] is None:
        return used
    return f"{used}/{show(figure['limit'])}" + (f" per {figure['per']}" if figure.get("per") else "")


def _as_text(rows: Mapping[str, Mapping[str, Any]]) -> str:
    lines = [("NAME", "STATE", "ADDRESS", "DISK", "MEMORY", "SPEND", "REFUSED IN 24H")]
    for name, row in rows.items():
        last = "".join(f", last {display.printable(each['target'][:60])}" for each in row["last_refusals"][-1:])
        figures = (
            _of(row["disk"], display.size),
            _of(row["memory"], display.size),
            _of(row["spend"], "${:.2f}".format),
        )
        lines.append((name, row["state"], row["address"] or "-", *figures, f"{row['refusals']}{last}"))
    return "\n".join([display.table(lines), *(row["note"] for row in rows.values() if row["note"])])
