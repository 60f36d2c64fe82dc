"""What a workstation keeps about each sandbox."""

from __future__ import annotations

import dataclasses
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from ..._base import files, roots
from ..._base.files import Entry

# Replaced by every run.
CONFIG = roots.CONFIG / "sandboxes"
# The agents' work, which outlives the declaration.
WORK = roots.STATE / "sandboxes"
TOOLS = roots.TOOLS
LIBRARY = roots.PROGRAMS / "lib" / "keyless"
LOCK = roots.RUN / "workstation.lock"
_FORMAT = 1


@dataclass(frozen=True)
class Bind:
    source: str
    dest: str
    writable: bool
    # Whether it is the operator's own directory, in which git's hooks and settings stay read-only.
    shared: bool


@dataclass(frozen=True)
class Mac:
    """What a launch needs on macOS besides."""

    backend: str
    gate_ports: list[int]
    ports: list[int]
    workspace: str
    developer_tools: str
    tls_trust: bool = False

    def covers(self, other: Mac) -> bool:
        same = (self.backend, self.gate_ports) == (other.backend, other.gate_ports)
        return same and {*self.ports} >= {*other.ports} and self.tls_trust >= other.tls_trust


@dataclass(frozen=True)
class Launch:
    """All that `keyless run` needs to start a sandbox."""

    name: str
    state: str
    uid: int
    gid: int
    binds: list[Bind]
    limits: dict[str, int | None]
    models: list[str]
    env: dict[str, str]
    secrets: dict[str, str] = dataclasses.field(repr=False)
    home_files: dict[str, str]
    mac: Mac | None = None
    declared: dict[str, Any] = dataclasses.field(default_factory=dict)

    def entry(self) -> Entry:
        return Entry(CONFIG / self.name / "launch.json", files.dump_state(asdict(self), _FORMAT), 0o600, secret=True)

    def summary(self) -> dict[str, Any]:
        """For diffs."""
        shown = {name: value for name, value in asdict(self).items() if name not in ("home_files", "declared")}
        return {**shown, "secrets": sorted(self.secrets)}


@dataclass(frozen=True)
class Origin:
    """How a sandbox's own files began, by which changes are told."""

    source: str | None
    exclude: list[str]
    fingerprint: str
    home_files: dict[str, str]

    def entry(self, name: str) -> Entry:
        return Entry(WORK / name / "origin.json", files.dump_state(asdict(self), _FORMAT), 0o600, secret=True)


def load_launch(name: str) -> Launch | None:
    state = files.load_state(CONFIG / name / "launch.json", _FORMAT)
    if state and state.get("mac"):
        state["mac"] = Mac(**state["mac"])
    return Launch(**{**state, "binds": [Bind(**bind) for bind in state["binds"]]}) if state else None


def load_origin(name: str) -> Origin | None:
    state = files.load_state(WORK / name / "origin.json", _FORMAT)
    return Origin(**state) if state else None


def names_in(directory: Path) -> list[str]:
    return sorted(path.name for path in directory.glob("[!.]*") if path.is_dir())


def account_name(name: str) -> str:
    return f"sandbox-{name}"


def home(name: str) -> Path:
    return WORK / name / "home"


def workspace(name: str) -> Path:
    return WORK / name / "workspace"
