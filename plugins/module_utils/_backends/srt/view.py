"""What a sandbox on Linux sees, and the commands that build it.

srt hides paths by a deny list, and cannot move one. So root first gives srt itself a file system that holds
only what is listed here; srt then drops the network and other processes, and guards writes.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._base import roots, system
from ..._base.commands import SYSTEM_PYTHON
from ..._sandbox.places import Places
from ..._systems.runtimes import NODE_BIN
from ..workstation import binds, jobs, store
from ..workstation.store import Bind, Launch
from . import apparmor, bridge, scratch, system_files

SESSION = "/run/keyless/session"
PLACES = Places(
    home="/home/agent",
    workspace="/workspace",
    config="/run/keyless/config",
    ssh_key=f"{SESSION}/ssh-key",
    tools=str(roots.TOOLS),
    node=str(NODE_BIN),
    arch=system.node_arch(),
    # srt carries these two ports to the sandbox's own pair on the gate.
    gate="127.0.0.1",
    egress_port=3128,
    model_port=1080,
)
_BUBBLEWRAP = "/usr/bin/bwrap"
# Under another name, so that an agent's `pkill -f python` does not end the sandbox.
_PYTHON = "/run/keyless/keyless"


def srt_settings(launch: Launch, gate_ports: tuple[int, int], has_sockets: bool) -> dict[str, Any]:
    return {
        # With both ports set, srt runs no proxy of its own, and the gate alone decides.
        "network": {
            "allowedDomains": [],
            "deniedDomains": [],
            "httpProxyPort": gate_ports[0],
            "socksProxyPort": gate_ports[1],
            "allowAllUnixSockets": has_sockets,
        },
        "filesystem": {
            "denyRead": [],
            "allowWrite": ["/tmp", *(bind.dest for bind in launch.binds if bind.writable)],
            "denyWrite": binds.guarded_paths(launch.binds),
        },
        "bwrapPath": str(scratch.PROGRAM.path),
        "socatPath": str(bridge.PROGRAM.path),
    }


def layout(launch: Launch, descriptors: Mapping[Bind, int], session: Path, temporary: Path) -> list[str]:
    """The options with which bubblewrap builds the file system."""
    config = store.CONFIG / launch.name
    mounts = [
        *(system_files.in_place(path) for path in system_files.host_paths()),
        *(("--ro-bind", str(path), f"/etc/{path.name}") for path in (config / "etc").iterdir()),
        ("--ro-bind", str(config / "files"), PLACES.config),
        ("--ro-bind", str(session), SESSION),
        ("--symlink", SYSTEM_PYTHON, _PYTHON),
        ("--ro-bind", _BUBBLEWRAP, scratch.BUBBLEWRAP_INSIDE),
        *(("--bind-fd" if bind.writable else "--ro-bind-fd", str(fd), bind.dest) for bind, fd in descriptors.items()),
    ]
    # Left to itself, bwrap makes a mount's parents closed to the agent.
    parents = sorted({str(parent) for *_how, dest in mounts for parent in Path(dest).parents} - {"/", "/tmp"})
    return [
        # bwrap's --proc covers parts of it, and the kernel then refuses srt a /proc of its own.
        *("--bind", "/proc", "/proc", "--dev", "/dev", *scratch.layout(temporary)),
        *(word for parent in parents for word in ("--dir", parent)),
        *(word for mount in mounts for word in mount),
    ]


def command(launch: Launch, layout_descriptor: int, into_limits: Sequence[str]) -> list[str]:
    """Killing the first process of this command ends every process in the sandbox.

    No declared path is among its words, in which systemd-run would expand variables.
    """
    uid, gid = launch.owner
    return [
        *("setpriv", "--pdeathsig=KILL", "--"),
        *into_limits,
        *("unshare", "--pid", "--ipc", "--fork", "--kill-child", "--mount-proc", "--"),
        *apparmor.entry(),
        # A change of profile makes the kernel forget --kill-child.
        *(_BUBBLEWRAP, "--die-with-parent", "--unshare-uts", "--hostname", launch.name),
        *("--args", str(layout_descriptor)),
        # srt puts placeholder files in its working directory, which would break `git add -A` in the workspace.
        *("--chdir", SESSION, "--"),
        *("setpriv", f"--reuid={uid}", f"--regid={gid}", "--clear-groups", "--inh-caps=-all", "--"),
        *(str(NODE_BIN / "node"), str(store.SRT), "--settings", f"{SESSION}/srt.json", "--"),
        *(_PYTHON, "-I", "-S", *jobs.entrance(SESSION)),
    ]
