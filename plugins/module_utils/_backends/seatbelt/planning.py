"""A sandbox's settings on a Mac. Seatbelt moves no path and no port, so the sandbox sees the host's own."""

from __future__ import annotations

import dataclasses
import os
import stat
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..._base import system
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.files import Entry, directory
from ..._gate import store as gate_store
from ..._sandbox import agent_setup
from ..._sandbox.agent_setup import Places
from ..._sandbox.sources import Survey
from ..._systems.macos import homebrew
from ..._systems.runtimes import NODE_BIN
from ..._systems.seatbelt import install
from ..workstation import planning, store
from ..workstation.planning import Wanted
from ..workstation.store import Bind, Launch, Mac
from . import confinement

_CERTIFICATES = "/private/etc/ssl/cert.pem"
# Without a template, the system's mktemp ignores TMPDIR for a closed directory. A script that then goes on
# with an empty name works, or deletes, in its present directory.
_MKTEMP = """\
#!/bin/sh
for word; do
    shift
    case $word in --directory) word=-d ;; --quiet) word=-q ;; --dry-run) word=-u ;; esac
    set -- "$@" "$word"
done
flags= prefix=tmp
while getopts :dqut: option; do
    case $option in
        [dqu]) flags="$flags -$option" ;;
        t) prefix=$OPTARG ;;
        *) exec /usr/bin/mktemp "$@" ;;
    esac
done
[ "$OPTIND" -gt "$#" ] && [ -n "$TMPDIR" ] || exec /usr/bin/mktemp "$@"
exec /usr/bin/mktemp $flags "${TMPDIR%/}/$prefix.XXXXXXXXXX"
"""


def places(name: str, mac: Mac) -> Places:
    return Places(
        home=os.path.realpath(store.home(name)),
        workspace=mac.workspace,
        config=confinement.files(name),
        # ssh fills in the variable.
        ssh_key="${KEYLESS_SESSION}/ssh-key",
        tools=str(store.TOOLS),
        node=str(NODE_BIN),
        arch=system.node_arch(),
        gate="127.0.0.1",
        egress_port=mac.gate_ports[0],
        model_port=mac.gate_ports[1],
    )


def wanted(
    sandbox: Mapping[str, Any],
    secrets: Mapping[str, str],
    found: Survey,
    owner: tuple[int, int],
    warn: Callable[[str], None],
) -> Wanted:
    """It changes nothing, but asks the host: a new profile is compiled here, before the old one is replaced."""
    name = sandbox["name"]
    shared = planning.wanted(sandbox, secrets, found, owner).launch
    binds = [
        dataclasses.replace(one, dest=one.source if one.shared else os.path.realpath(one.source))
        for one in shared.binds
    ]
    _require_reachable(binds, owner[0])
    roster = gate_store.load_roster()
    mac = Mac(
        backend=sandbox["backend"],
        # The gate has no ports for a stopped sandbox, nor in a dry run for a new one.
        gate_ports=list(roster.ports_of(name)) if name in roster.callers else [0, 0],
        ports=sorted({entry["port"] for entry in sandbox["ports"]}),
        workspace=binds[1].dest,
        developer_tools=_developer_tools(),
        tls_trust=sandbox["tls_trust"],
    )
    seen = places(name, mac)
    setup = agent_setup.prepare({**sandbox, "env": {**_environment(name, seen, mac), **sandbox["env"]}}, secrets, seen)
    home_files = {**setup.home_files, ".ssh/known_hosts": ""}
    launch = dataclasses.replace(shared, binds=binds, env=setup.env, home_files=home_files, mac=mac)
    # ssh takes `~` from the account, which is not the sandbox's home.
    ssh_config = setup.files["ssh_config"].replace("~/.ssh/config", f"{seen.home}/.ssh/config")
    files = {**setup.files, "ssh_config": f"{ssh_config}\tUserKnownHostsFile {seen.home}/.ssh/known_hosts\n"}
    files["bin/mktemp"] = _MKTEMP
    entries = [
        # The agent passes through these on the way to its own files.
        *(directory(path) for path in (store.CONFIG, store.WORK, store.WORK / name)),
        directory(confinement.temporary(name), 0o700, *owner),
        *(
            Entry(store.CONFIG / name / "files" / file, text, 0o755 if file.startswith("bin/") else 0o644)
            for file, text in files.items()
        ),
        _rules(launch, mac, warn),
        launch.entry(),
    ]
    return Wanted(launch, entries)


def withdraws(sandbox: Mapping[str, Any], before: Launch) -> bool:
    """Whether the declaration alone shows that a port or `tls_trust` is withdrawn, or the back end changed."""
    if before.mac is None:
        return False
    ports = [entry["port"] for entry in sandbox["ports"]]
    now = dataclasses.replace(before.mac, backend=sandbox["backend"], ports=ports, tls_trust=sandbox["tls_trust"])
    return not now.covers(before.mac)


def _rules(launch: Launch, mac: Mac, warn: Callable[[str], None]) -> Entry:
    path = confinement.rules_file(launch.name, mac)
    if mac.backend == "srt":
        return Entry(path, confinement.srt_text(launch, mac))
    profile = install.prepare({path: confinement.seatbelt_policy(launch, mac)}).profiles[path]
    for warning in profile.warnings:
        warn(f"sandbox {launch.name!r}: {warning.partition(' Narrow that deny')[0]}")
    return Entry(path, profile.text)


def _developer_tools() -> str:
    """/usr/bin/git and /usr/bin/python3 only lead there, by way of a cache that a sandbox must not write."""
    found = os.path.realpath(run(["xcode-select", "--print-path"], check=False).stdout.strip() or "/nonexistent")
    if not os.path.exists(f"{found}/usr/bin/python3"):
        raise KeylessError("Apple's command line tools are missing. Run `xcode-select --install`.")
    return found


def _require_reachable(binds: list[Bind], uid: int) -> None:
    for bind in binds:
        for parent in Path(bind.source).parents if bind.shared else ():
            status = parent.stat()
            if status.st_uid != uid and not status.st_mode & stat.S_IXOTH:
                raise KeylessError(
                    f"the agent's account cannot pass through {str(parent)!r} to reach {bind.source!r}. "
                    "Move it to a place such as /Users/Shared, or let others pass (chmod o+x)."
                )


def _environment(name: str, seen: Places, mac: Mac) -> dict[str, str]:
    temporary = os.path.realpath(confinement.temporary(name))
    programs = [f"{seen.config}/bin", f"{seen.home}/.local/bin", f"{homebrew.prefix()}/bin"]
    # Homebrew does not link its Java into `bin`, and Apple's /usr/bin/java only says that there is none.
    programs.append(f"{homebrew.prefix()}/opt/openjdk/bin")
    return {
        **_sdk(mac.developer_tools),
        "PATH": ":".join([*programs, f"{mac.developer_tools}/usr/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"]),
        "SHELL": "/bin/bash",
        "BASH_SILENCE_DEPRECATION_WARNING": "1",
        "LANG": "en_US.UTF-8",
        **dict.fromkeys(("TMPDIR", "CLAUDE_CODE_TMPDIR"), temporary),
        "TMPPREFIX": f"{temporary}/zsh",
        # Java takes its home from the account, and its dual-stack sockets may not count as localhost.
        "JAVA_TOOL_OPTIONS": f"-Duser.home={seen.home} -Djava.io.tmpdir={temporary} -Djava.net.preferIPv4Stack=true",
        "CFFIXED_USER_HOME": seen.home,
        # The system's own trust service is closed, unless the sandbox has `tls_trust`.
        **dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), _CERTIFICATES),
    }


def _sdk(developer_tools: str) -> dict[str, str]:
    """The compiler finds no header without it. /usr/bin/cc would set it, but PATH passes that by."""
    choices = (f"{developer_tools}{part}/SDKs/MacOSX.sdk" for part in ("", "/Platforms/MacOSX.platform/Developer"))
    return next(({"SDKROOT": path} for path in choices if os.path.isdir(path)), {})
