"""What a jail host keeps about each sandbox, and where things are inside one."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from ..._base import files, roots, system
from ..._base.files import Entry
from ..._sandbox.agent_setup import Places

#: Replaced by every run. It is outside the jails' datasets, so secrets reach no snapshot or export.
CONFIG = roots.CONFIG / "jails"
HOME = "/home/agent"
WORKSPACE = "/workspace"
FILES = "/opt/keyless/config"
TOOLS = "/usr/local/lib/keyless"
_FORMAT = 1


class Launch(NamedTuple):
    """All that `keyless run` and the watchdog need. It exists only for a sandbox that is ready."""

    name: str
    state: str
    root: str
    uid: int
    gid: int
    limits: dict[str, int]
    #: As seen from inside.
    read_only: list[str]
    #: Those of them that lie in a writable directory of the operator's.
    guarded: list[str]
    models: list[str]
    env: dict[str, str]
    secrets: dict[str, str]
    declared: dict[str, Any]

    def __repr__(self) -> str:
        return f"Launch({self.summary()})"

    def entry(self) -> Entry:
        text = files.dump_state(self._asdict(), _FORMAT)
        return Entry(CONFIG / self.name / "launch.json", text, 0o600, secret=True)

    def summary(self) -> dict[str, Any]:
        shown = {name: value for name, value in self._asdict().items() if name != "declared"}
        return {**shown, "secrets": sorted(self.secrets)}


def load_launch(name: str) -> Launch | None:
    state = files.load_state(CONFIG / name / "launch.json", _FORMAT)
    return Launch(**state) if state else None


def names() -> list[str]:
    return sorted(path.name for path in CONFIG.glob("[!.]*") if path.is_dir())


def settings_files(name: str) -> Path:
    return CONFIG / name / "files"


def lapse_record(name: str) -> Path:
    """Why the watchdog stopped the jail. The next start removes it."""
    return roots.RUN / "lapses" / name


def places(gate: str, ports: tuple[int, int]) -> Places:
    return Places(
        home=HOME,
        workspace=WORKSPACE,
        config=FILES,
        ssh_key=f"{FILES}/ssh-key",
        tools=TOOLS,
        node="/usr/local/bin",
        arch=system.node_arch(),
        gate=gate,
        egress_port=ports[0],
        model_port=ports[1],
        tunnel="/usr/bin/nc -X connect -x {gate}:{port} %h %p",
    )
