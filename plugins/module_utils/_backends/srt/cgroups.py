"""Memory and process limits, shared by all of a sandbox's sessions."""

from __future__ import annotations

import contextlib
import resource
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..._base import files, roots
from ..._base.errors import KeylessError
from ..._base.system import systemd_is_running
from ..._model.sandbox import Limits
from . import slices

CONTROLLERS = {"memory": "memory", "processes": "pids"}
UNLIMITED = 2**63
_ROOT = Path("/sys/fs/cgroup")
# The last sandbox to end removes the parent group, which another may have just made.
_PARENT_LOCK = roots.RUN / "cgroups.lock"


class Entrance(NamedTuple):
    """How a process comes under the limits: it writes to these files, and puts these words before its command."""

    files: Sequence[Path] = ()
    words: Sequence[str] = ()


def _is_unified() -> bool:
    return (_ROOT / "cgroup.controllers").exists()


def _belongs_to_systemd() -> bool:
    # Under cgroup v1 it cannot limit swap.
    return _is_unified() and systemd_is_running()


def _hierarchy(controller: str) -> Path:
    return _ROOT if _is_unified() else _ROOT / controller


def _group(controller: str, name: str) -> Path:
    # The prefix keeps a sandbox's name from clashing with a control file, such as `tasks`.
    return _hierarchy(controller) / (slices.group(name) if _belongs_to_systemd() else f"keyless/sandbox-{name}")


def prepare(name: str, limits: Limits) -> Entrance:
    """Set the limits, and read them back from the kernel."""
    controllers = [controller for what, controller in CONTROLLERS.items() if getattr(limits, what)]
    if not controllers:
        return Entrance()
    try:
        if _belongs_to_systemd():
            if _differing(name, limits):
                slices.set_limits(name, limits)
            entrance = Entrance(words=slices.entry(name))
        else:
            entrance = Entrance(files=list({_make(each, name) / "cgroup.procs" for each in controllers}))
            _write(name, limits)
        if differing := _differing(name, limits):
            raise KeylessError(f"{differing[0]} did not take its value")
    except (OSError, KeylessError) as error:
        raise KeylessError(
            f"The limits of {name} cannot be put in force ({error}), so it does not start. "
            "Use a host with writable cgroups, or remove limits.memory and limits.processes."
        ) from error
    return entrance


def _controls(name: str, limits: Limits) -> dict[Path, int]:
    """What the control files must hold, in the order of writing."""
    memory, pids = _group("memory", name), _group("pids", name)
    # The kernel keeps whole pages.
    size = limits.memory - limits.memory % resource.getpagesize() if limits.memory else UNLIMITED
    wanted = {pids / "pids.max": limits.processes or UNLIMITED}
    swap = {}
    if _is_unified():
        wanted[memory / "memory.max"] = size
        swap = {memory / "memory.swap.max": 0 if limits.memory else UNLIMITED}
    elif limits.memory:
        wanted[memory / "memory.limit_in_bytes"] = size
        swap = {memory / "memory.memsw.limit_in_bytes": size}
    # A limit that is no longer declared is lifted. A kernel may be built without accounting for swap.
    return {
        control: value
        for control, value in {**wanted, **swap}.items()
        if control.exists() or (value != UNLIMITED and control not in swap)
    }


def _differing(name: str, limits: Limits) -> list[Path]:
    return [control for control, value in _controls(name, limits).items() if _read(control) != value]


def _make(controller: str, name: str) -> Path:
    group = _group(controller, name)
    with files.locked(_PARENT_LOCK):
        for child in (group.parent, group):
            if _is_unified():
                (child.parent / "cgroup.subtree_control").write_text(f"+{controller}")
            child.mkdir(exist_ok=True)
    return group


def _write(name: str, limits: Limits) -> None:
    controls = _controls(name, limits)
    with_swap = _group("memory", name) / "memory.memsw.limit_in_bytes"
    if with_swap in controls:
        # The limit with swap may never be the lower of the two.
        with_swap.write_text("-1")
    for control, value in controls.items():
        # Not "w", which would make a plain file where no cgroup is mounted.
        with control.open("r+") as file:
            file.write("max" if value == UNLIMITED else str(value))


def _read(control: Path) -> int | None:
    try:
        text = control.read_text().strip()
    except OSError:
        return None
    return UNLIMITED if text == "max" else int(text)


def memory_used(name: str) -> int | None:
    return _read(_group("memory", name) / ("memory.current" if _is_unified() else "memory.usage_in_bytes"))


def in_force(name: str) -> dict[str, int | None]:
    """The limits on the sessions that run now. None if there is no such group."""
    return {
        "memory": _read(_group("memory", name) / ("memory.max" if _is_unified() else "memory.limit_in_bytes")),
        "processes": _read(_group("pids", name) / "pids.max"),
    }


def holds(name: str, controller: str, membership: str) -> bool:
    """Whether a process whose /proc/PID/cgroup reads `membership` is under this limit of the sandbox."""
    rows = (line.split(":", 2) for line in membership.splitlines())
    paths = [path for _number, names, path in rows if _is_unified() or controller in names.split(",")]
    # Without a cgroup namespace, a container's paths begin with its own place on the host.
    own = _group(controller, name).relative_to(_hierarchy(controller))
    return any(f"/{own}/" in f"{path}/" for path in paths)


def release(name: str) -> None:
    """After a session. The kernel refuses this while another is in the group. A slice stays for the next start."""
    if _belongs_to_systemd():
        return
    for controller in CONTROLLERS.values():
        for group in (_group(controller, name), _group(controller, name).parent):
            with contextlib.suppress(OSError), files.locked(_PARENT_LOCK):
                group.rmdir()


def remove(name: str) -> None:
    """After a sandbox's last session."""
    release(name)
    group = _group("memory", name)
    if _belongs_to_systemd() and group.exists():
        slices.remove(slices.unit(name))
        if not any(group.parent.glob("*.slice")):
            slices.remove(slices.PARENT)
