"""What a sandbox on a Mac may touch: as a Seatbelt policy of our own, or as settings for srt."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from ..._base import roots, system
from ..._base.errors import KeylessError
from ..._model import guarded
from ..._sandbox import loopback
from ..._sandbox.places import Places
from ..._systems.runtimes import NODE_BIN
from ..._systems.seatbelt import baseline, policy
from ..._systems.seatbelt.host import SANDBOX_EXEC
from ..._systems.seatbelt.paths import within
from ..workstation import binds, jobs, sessions, store
from ..workstation.store import Launch, Mac

# srt leaves readable whatever is not listed.
_HIDDEN_FROM_SRT = (
    *("/Users", "/Volumes", "/private/tmp", "/private/var/tmp", "/private/var/folders", "/private/var/root"),
    *("/Library/Application Support", *baseline.SYSTEM_SECRETS),
)
# srt makes these writable unasked, and programs outside the sandbox keep their temporary files there.
_SRTS_OWN_TEMPORARY = ("/private/tmp/claude", "/tmp/claude")


def files(name: str) -> str:
    return os.path.realpath(store.CONFIG / name / "files")


def temporary(name: str) -> Path:
    return store.WORK / name / "tmp"


def rules_file(name: str, mac: Mac) -> Path:
    return store.CONFIG / name / ("srt.json" if mac.backend == "srt" else "profile.sb")


def places(name: str, mac: Mac) -> Places:
    return Places(
        home=os.path.realpath(store.home(name)),
        workspace=mac.workspace,
        config=files(name),
        # ssh fills in the variable.
        ssh_key="${KEYLESS_SESSION}/ssh-key",
        tools=str(roots.TOOLS),
        node=str(NODE_BIN),
        arch=system.node_arch(),
        gate="127.0.0.1",
        egress_port=mac.gate_ports[0],
        model_port=mac.gate_ports[1],
        # srt opens all of loopback or none.
        loopback="closed" if mac.backend == "srt" else "shared",
    )


def python(mac: Mac) -> list[str]:
    return [f"{mac.developer_tools}/usr/bin/python3", "-I", "-S"]


def granted(launch: Launch, mac: Mac) -> list[str]:
    """Every tree that the sandbox can read, besides the system's."""
    # Xcode's tools load libraries from all over its bundle.
    tools = re.sub(r"(?<=\.app)/Contents/Developer$", "", mac.developer_tools)
    own = (NODE_BIN.parent, roots.TOOLS, roots.LIBRARY, sessions.DIRECTORY / launch.name, temporary(launch.name))
    return [tools, files(launch.name), *_resolved(own), *(bind.dest for bind in launch.binds)]


def guarded_paths(launch: Launch) -> list[str]:
    """Seatbelt guards a name whether it exists or not."""
    names = [*guarded.IN_PROJECT, *(f".git/{name}" for name in guarded.IN_GIT)]
    projects = [bind.dest for bind in launch.binds if bind.writable and bind.shared]
    return sorted({*binds.guarded_paths(launch.binds), *(f"{top}/{name}" for top in projects for name in names)})


def _resolved(paths: Iterable[Path]) -> list[str]:
    return [os.path.realpath(path) for path in paths]


def _read_only_within_writable(launch: Launch) -> list[str]:
    writable = [bind.dest for bind in launch.binds if bind.writable]
    return [bind.dest for bind in launch.binds if not bind.writable and within(bind.dest, writable)]


def seatbelt_policy(launch: Launch, mac: Mac) -> policy.Policy:
    scratch = _resolved([temporary(launch.name)])
    of_the_host = sorted({each.port for each in loopback.host_ports_in(launch.env)})
    options = {
        "read": granted(launch, mac),
        "write": [bind.dest for bind in launch.binds if bind.writable and bind.shared],
        "scratch": [*scratch, *(bind.dest for bind in launch.binds if not bind.shared)],
        "deny_write": [*_read_only_within_writable(launch), *binds.guarded_for_worktrees(launch.binds)],
        "unix_sockets": scratch,
        "connect": [*filter(None, mac.gate_ports), *launch.ports, *of_the_host],
        "listen": launch.ports,
        "allow": ["tls_trust"] if launch.sandbox.tls_trust else [],
    }
    return policy.parse(options, tag=f"keyless:{launch.name}")


def srt_settings(launch: Launch, mac: Mac) -> dict[str, Any]:
    for bind in launch.binds:
        if re.search(r"[][*?]", bind.dest):
            raise KeylessError(f"srt would read {bind.dest!r} as a pattern. Rename it, or use the back end seatbelt.")
    scratch = _resolved([temporary(launch.name)])
    # With both ports set, srt runs no proxy of its own, and the gate alone decides.
    ports = dict(zip(("httpProxyPort", "socksProxyPort"), filter(None, mac.gate_ports)))
    return {
        "network": {"allowedDomains": [], "deniedDomains": [], **ports, "allowUnixSockets": scratch},
        "filesystem": {
            "denyRead": [*_HIDDEN_FROM_SRT, *_resolved(roots.ROOTS)],
            "allowRead": granted(launch, mac),
            "allowWrite": [*scratch, *(bind.dest for bind in launch.binds if bind.writable)],
            "denyWrite": sorted({*guarded_paths(launch), *_SRTS_OWN_TEMPORARY, *_read_only_within_writable(launch)}),
        },
        "allowPty": True,
        # It opens the trust service, and nothing else.
        "enableWeakerNetworkIsolation": launch.sandbox.tls_trust,
    }


def srt_text(launch: Launch, mac: Mac) -> str:
    return json.dumps(srt_settings(launch, mac), indent=2) + "\n"


def command(launch: Launch, mac: Mac, session: str, terminal: str | None) -> list[str]:
    enter = [*python(mac), *jobs.entrance(session)]
    rules = str(rules_file(launch.name, mac))
    if mac.backend == "srt":
        return [str(NODE_BIN / "node"), str(store.SRT), "--settings", rules, "--", *enter]
    return [SANDBOX_EXEC, *(["-D", f"TTY={terminal}"] if terminal else []), "-f", rules, *enter]
