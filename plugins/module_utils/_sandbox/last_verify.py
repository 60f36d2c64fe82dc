"""What `keyless verify` last found in each sandbox, and when."""

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

from .._base import files, records, state
from .._gate import store

DIRECTORY = store.STATE / "verified"
#: Worst first.
RESULTS = ("fail", "unknown", "open", "partial", "pass")


@dataclass(frozen=True)
class Verified:
    #: Seconds since 1970.
    time: float
    #: The result of each check, by its name. The details are left out, since they can quote the sandbox's files.
    checks: Mapping[str, str]

    @property
    def result(self) -> str:
        return min(self.checks.values(), key=RESULTS.index, default="unknown")


FORMAT = state.Format(
    lambda verified: records.pick(verified, "time", "checks"), lambda stored: records.from_json(Verified, stored)
)


def _path(name: str) -> Path:
    return DIRECTORY / f"{name}.json"


def load(name: str) -> Optional[Verified]:
    return FORMAT.load(_path(name))


def note(report: Mapping[str, Sequence[Mapping[str, str]]]) -> list[str]:
    """Returns what went wrong. A full disk must neither fail the probes nor leave an older pass standing."""
    problems = []
    for name, rows in report.items():
        worst_last = sorted(rows, key=lambda row: -RESULTS.index(row["result"]))
        verified = Verified(int(time.time()), {row["check"]: row["result"] for row in worst_last})
        try:
            files.write(FORMAT.entry(_path(name), verified))
        except OSError as error:
            problems.append(f"The result for {name} could not be stored: {error}")
            with contextlib.suppress(OSError):
                forget(name)
    return problems


def forget(name: str) -> None:
    _path(name).unlink(missing_ok=True)
