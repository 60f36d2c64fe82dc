"""What a back end does. Every feature is written once, against this."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from .._model.sandbox import Confinement, Sandbox
from .launch import Launch, Settings

if TYPE_CHECKING:
    from .._base.changes import Run
    from .._model.host import Host
    from .checks import Boundary
    from .plan import Fit, Plan, Presence
    from .sources import Survey
    from .work import Work

BASELINE = "baseline"
Warn = Callable[[str], None]


class Snapshot(NamedTuple):
    name: str
    #: Seconds since 1970.
    taken: int


class Reset(NamedTuple):
    snapshot: str
    refresh: bool


class Change(NamedTuple):
    """`path` is the sandbox's own text, so it goes through `printable` before anyone sees it."""

    part: str
    change: str
    type: str
    path: str


class Usage(NamedTuple):
    running: bool
    address: str
    disk: int | None
    memory: int | None
    #: Why it does not run, if something other than the operator stopped it.
    lapse: str = ""
    #: The last time that a process was killed for want of memory: in words, and as data.
    memory_kill: tuple[str, dict[str, Any]] | None = None


class Grant(NamedTuple):
    """A tree that a sandbox sees."""

    inside: str
    writable: bool
    rule: str
    #: Where the operator has the same files.
    source: str | None = None
    #: Whether the host has other files under the same name.
    apart: bool = False


def declared_grants(sandbox: Confinement, workspace: str) -> list[Grant]:
    from . import sources

    source, mode = sandbox.workspace.src, sandbox.workspace.mode
    for_git = sources.survey([sandbox]).for_git(sandbox, workspace)
    return [
        Grant(workspace, mode != "ro", f"workspace, mode {mode}", None if mode == "clone" else source),
        *(Grant(each.dest, each.mode == "rw", f"mounts, mode {each.mode}", each.src) for each in sandbox.mounts),
        *(Grant(each.dest, mode == "rw", f"git of the workspace, mode {mode}", each.src) for each in for_git),
    ]


class Session(Protocol):
    def send_signal(self, number: int) -> None: ...

    def wait(self) -> int:
        """The command's status, or 128 + N after signal N."""


class Snapshots(Protocol):
    def listing(self, name: str) -> list[Snapshot]:
        """Oldest first."""

    def take(self, name: str, label: str) -> None: ...

    def delete(self, name: str, label: str) -> None: ...

    def renew_baseline(self, name: str) -> None:
        """From the files as they are. There is no other snapshot, and the caller holds the sandbox's lock."""

    def workspaces(self, name: str, label: str) -> tuple[Path, Path] | None:
        """As it was and as it is. None unless it is a clone."""

    def saved(self, name: str, label: str) -> Path:
        """Where the snapshot has what lay in `Work.top`."""

    def other_changes(self, name: str, label: str) -> list[Change]:
        """In the home and, in a jail, the system."""


class Provisioner(Protocol):
    """A back end during a run of the playbook. It observes, and takes the steps that plan.py decides on."""

    #: The fields that `tighten` narrows while a sandbox runs. For the others it is stopped.
    tightens: Collection[str]
    #: Whether every sandbox sees its files at the same paths, so that what `setup` made in one works in a copy.
    shares_setup: bool
    #: Whether a copy's settings depend on what `admit_copies` gives it. If not, it is made meanwhile.
    admits_first: bool

    def presence(self) -> Mapping[str, Presence]:
        """Of each sandbox that it has anything of."""

    def withdraws(self, sandbox: Sandbox, found: Survey) -> bool:
        """Whether it must stop for a reason that no field shows."""

    def fit(self, sandbox: Sandbox, found: Survey) -> Fit: ...

    def unsaved(self, name: str) -> list[str]:
        """What would be lost with it, besides the files that its home and its workspace show."""

    def has_snapshots_of_clone(self, name: str) -> bool: ...

    def tighten(self, sandboxes: Sequence[Sandbox]) -> Collection[str]:
        """Returns those for which it failed."""

    def install_software(self) -> None:
        """It can take long, so it comes before `locked`."""

    def locked(self) -> AbstractContextManager[None]:
        """Against other programs that change the system under the sandboxes."""

    def prepare(self, library: Mapping[str, str]) -> None:
        """Set up what all sandboxes share."""

    def retire(self, name: str) -> None:
        """Stop it, and make it unable to start."""

    def delete(self, name: str) -> None: ...

    def build(self, sandbox: Sandbox) -> None:
        """Its image, unless that is ready."""

    def create(self, sandbox: Sandbox, found: Survey) -> None: ...

    def halt(self, name: str) -> None: ...

    def limit_disk(self, sandbox: Sandbox) -> None:
        """For `Fit.needs_disk`. Nothing runs in it."""

    def clone(self, sandbox: Sandbox, source: str | None, owner: tuple[int, int]) -> None:
        """It replaces the present workspace."""

    def clone_baseline(self, sandbox: Sandbox, origin: str, owner: tuple[int, int]) -> None:
        """For a new copy: the workspace and the home of the baseline of `origin`, whose lock the caller holds."""

    def admit_copies(self) -> None:
        """Open the way to the gate for a new copy, and close it for one that goes."""

    def activate(self, sandbox: Sandbox, found: Survey) -> None: ...

    def seed(self, launch: Launch, seeds: Mapping[str, str]) -> None: ...

    def finish(self, planned: Plan) -> None:
        """What comes after the sandboxes, such as removing what none of them needs."""

    def uninstall(self, planned: Plan, discard: bool) -> None: ...


class Backend(Protocol):
    #: Whether a sandbox runs from boot, and has a system of its own, or lasts for one command.
    lives_on: bool
    #: Whether `ports` needs a relay on the host.
    forwards_ports: bool

    @property
    def settings(self) -> Settings[Launch]: ...

    @property
    def snapshots(self) -> Snapshots: ...

    def provisioner(self, host: Host, run: Run) -> Provisioner: ...

    def work(self, name: str) -> Work: ...

    def started(
        self, name: str, argv: Sequence[str], streams: Sequence[int], terminal: Mapping[str, str]
    ) -> AbstractContextManager[Session]:
        """`streams` become the command's standard three. `terminal` holds variables such as TERM."""

    def held(self, name: str) -> AbstractContextManager[Callable[[], bool]]:
        """Keep it alive for `started` to join. Call the function often: it gives False once the sandbox has ended."""

    def require_forwardable(self, name: str, port: int) -> None:
        """Refuses a port that cannot be that of the sandbox's own server."""

    def networks(self, name: str) -> Iterator[None]:
        """Moves this process, for good, into each network in which the sandbox may have a server."""

    def boundary(self, name: str) -> Boundary: ...

    def usage(self, name: str) -> Usage: ...

    def with_files(self) -> list[str]:
        """The sandboxes whose files the host has, whether or not they are set up."""

    def grants(self, name: str) -> list[Grant]: ...

    def gap_in_the_log(self) -> str:
        """What is not being recorded that should be, if anything."""

    def halt(self, name: str) -> None:
        """End every process, without waiting for a playbook or another verb."""

    def settle(self, name: str) -> None:
        """End what began during `halt`."""

    def resume(self, name: str) -> None: ...

    def reset(self, name: str, label: str, refresh: bool, warn: Warn) -> None:
        """It destroys the newer snapshots. With `refresh`, the workspace is then copied anew."""

    def finish_reset(self, name: str, reset: Reset, warn: Warn) -> None:
        """One that was interrupted at any point after `resets.marked`. The caller holds the sandbox's lock."""
