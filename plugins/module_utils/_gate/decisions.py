"""Read what the gate has decided for a sandbox."""

from __future__ import annotations

import gzip
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from urllib.parse import unquote

from .._base import files, state
from .._model.egress import authority
from . import store

_PROBE_RUNS_KEPT = 500


@dataclass(frozen=True)
class Decision:
    """`action` and `target` are the sandbox's own text."""

    time: float
    by: str
    allowed: bool
    reason: str
    action: str
    target: str
    status: int | None = None


def parse(line: str) -> Decision | None:
    """None for a line that is cut short."""
    fields = {key: value for key, _sign, value in (word.partition("=") for word in line.split())}
    try:
        moment = datetime.fromisoformat(fields["time"].removesuffix("Z")).replace(tzinfo=timezone.utc)
        status, reason, action = int(fields["status"]), fields["decision"].rpartition(",")[2], unquote(fields["method"])
        target = fields["route"] if "route" in fields else authority(unquote(fields["host"]), fields["port"])
    except (KeyError, ValueError):
        return None
    if reason == "not_inference":
        target = "(a route of the model port)"
    elif reason == "-":
        reason = "malformed_request"
    elif reason == "allowed" and "route" in fields and status in (401, 403, 422, 429):
        reason = "budget_or_rate_limit" if status in (422, 429) else "refused_by_proxy"
        return Decision(moment.timestamp(), "proxy", False, reason, action, target, status)
    return Decision(moment.timestamp(), "gate", reason == "allowed", reason, action, target, status)


def _parsed(lines: Iterable[bytes]) -> Iterator[Decision]:
    return filter(None, (parse(line.decode("latin-1")) for line in lines))


def _current(name: str) -> Path:
    return store.DECISIONS / f"{name}.log"


def rotated(name: str, since: float = 0) -> Iterator[Decision]:
    """Oldest first."""
    numbered = (
        (re.search(r"\.log\.([0-9]+)(\.gz)?$", path.name), path) for path in store.DECISIONS.glob(f"{name}.log.*")
    )
    for _number, path in sorted(((int(found[1]), path) for found, path in numbered if found), reverse=True):
        try:
            if path.stat().st_mtime >= since:
                with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                    yield from _parsed(file)
        except (FileNotFoundError, EOFError):
            # It is being rotated at this moment.
            continue


class Tail:
    """Each read gives what was added since the last, across a rotation too."""

    def __init__(self, name: str) -> None:
        self._path, self._rest = _current(name), b""
        self._descriptor: int | None = None

    def read(self) -> list[Decision]:
        found = self._drain()
        try:
            newest = os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW)
        except FileNotFoundError:
            return found
        if self._descriptor is not None and os.path.sameopenfile(self._descriptor, newest):
            os.close(newest)
            return found
        found += self._drain()
        self.close()
        self._descriptor = newest
        return found + self._drain()

    def _drain(self) -> list[Decision]:
        found: list[Decision] = []
        while self._descriptor is not None and (data := os.read(self._descriptor, 1 << 20)):
            *lines, self._rest = (self._rest + data).split(b"\n")
            found += _parsed(lines)
        return found

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
        self._descriptor, self._rest = None, b""


@dataclass(frozen=True)
class ProbeRun:
    """When `keyless verify` ran in a sandbox, and what it aimed at."""

    start: float
    end: float
    targets: list[str]

    def explains(self, decision: Decision) -> bool:
        on_the_model_port = decision.reason in ("not_inference", "no_models") or decision.target == "/v1/models"
        return self.start <= decision.time <= self.end and (on_the_model_port or decision.target in self.targets)


FORMAT: state.Format[list[ProbeRun]] = state.Format(
    lambda runs: {"runs": [[each.start, each.end, each.targets] for each in runs]},
    lambda stored: [ProbeRun(*run) for run in stored["runs"]],
)


def _probe_file(name: str) -> Path:
    return store.STATE / "probes" / f"{name}.json"


def probe_runs(name: str) -> list[ProbeRun]:
    return FORMAT.load(_probe_file(name)) or []


def note_probe_run(name: str, run: ProbeRun) -> None:
    """A run with the same start is replaced."""
    runs = [*(each for each in probe_runs(name) if each.start != run.start), run][-_PROBE_RUNS_KEPT:]
    text = FORMAT.text(runs, indent=None).rstrip()
    files.write(files.Entry(_probe_file(name), text, 0o600))
