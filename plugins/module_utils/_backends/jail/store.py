"""What a jail host keeps about each sandbox, and where things are inside one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..._base import files, roots, state, system
from ..._base.files import Entry
from ..._base.records import Json, pick
from ..._model.sandbox import Limits
from ..._sandbox import launch
from ..._sandbox.places import Places
from . import links

#: Replaced by every run. It is outside the jails' datasets, so secrets reach no snapshot or export.
CONFIG = roots.CONFIG / "jails"
HOME = "/home/agent"
WORKSPACE = "/workspace"
FILES = "/opt/keyless/config"
TOOLS = "/usr/local/lib/keyless"


@dataclass(frozen=True)
class Launch(launch.Launch):
    """The watchdog reads it too."""

    root: str
    #: As seen from inside.
    read_only: tuple[str, ...]
    #: Those of them that lie in a writable directory of the operator's.
    guarded: tuple[str, ...]
    has_linux: bool

    @property
    def limits(self) -> dict[str, int]:
        return rctl_limits(self.sandbox.limits)

    def entry(self) -> Entry:
        return FORMAT.entry(CONFIG / self.name / launch.FILE, self)


def rctl_limits(limits: Limits) -> dict[str, int]:
    """memoryuse only makes a jail page. The watchdog reads that rule, and kills what goes past it."""
    amounts = {"memoryuse": limits.memory, "maxproc": limits.processes, "openfiles": limits.open_files}
    return {resource: amount for resource, amount in amounts.items() if amount}


def _encode(one: Launch) -> Json:
    stored = {**launch.encode(one), **pick(one, "root", "limits", "read_only", "guarded")}
    return {**stored, "declared": {**stored["declared"], **({"linux": True} if one.has_linux else {})}}


def _decode(stored: Json) -> Launch:
    own = stored["root"], tuple(stored["read_only"]), tuple(stored["guarded"]), "linux" in stored["declared"]
    return Launch(*launch.decode(stored), *own)


FORMAT = state.Format(_encode, _decode)
SETTINGS = launch.Settings(CONFIG, FORMAT, lambda name: name in (links.load() or links.Plan()).slots)


def settings_files(name: str) -> Path:
    return CONFIG / name / "files"


def lapse_record(name: str) -> Path:
    """Why the watchdog stopped the jail. The next start removes it."""
    return roots.RUN / "lapses" / name


@contextlib.contextmanager
def stopping_lock(name: str) -> Iterator[None]:
    """The watchdog and `keyless stop` may both be at it. With no room for the lock's file, they go on without."""
    with contextlib.ExitStack() as held:
        with contextlib.suppress(OSError):
            held.enter_context(files.locked(roots.RUN / "stopping" / name))
        yield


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
