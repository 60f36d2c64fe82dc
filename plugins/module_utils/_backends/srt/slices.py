"""Under systemd, which alone may write the cgroup tree: a slice holds a sandbox's limits, and a scope each session."""

from __future__ import annotations

from pathlib import PurePath

from ..._base.commands import run
from ..._model.sandbox import Limits

PARENT = "keyless.slice"


def unit(name: str) -> str:
    # A dash would nest the slice of `a-b` in that of `a`, under its limits.
    return "keyless-" + name.replace("-", r"\x2d") + ".slice"


def group(name: str) -> PurePath:
    return PurePath(PARENT, unit(name))


def set_limits(name: str, limits: Limits) -> None:
    properties = {
        "MemoryMax": limits.memory or "infinity",
        "MemorySwapMax": 0 if limits.memory else "infinity",
        "TasksMax": limits.processes or "infinity",
    }
    run(
        ["systemctl", "set-property", "--runtime", unit(name), *(f"{key}={value}" for key, value in properties.items())]
    )
    run(["systemctl", "start", unit(name)])


def entry(name: str) -> list[str]:
    """The words before a command that start it in the slice, as the same process."""
    return [
        *("systemd-run", "--scope", "--quiet", "--collect", f"--slice={unit(name)}", f"--description=Sandbox {name}"),
        # Else systemd ends the whole session when the kernel kills one process for memory. Before release 253, a
        # scope refuses OOMPolicy, which says so directly.
        "--property=Delegate=yes",
        *("--property=TasksMax=infinity", "--"),
    ]


def remove(slice_unit: str) -> None:
    run(["systemctl", "stop", slice_unit])
    run(["systemctl", "revert", slice_unit])
