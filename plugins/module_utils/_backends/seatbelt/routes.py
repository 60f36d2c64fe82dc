"""The routes out of a sandbox that only a Mac has.

Each target is first reached from outside the sandbox. Those made here are open to the agent's account, so that only
Seatbelt can be what refuses them.
"""

from __future__ import annotations

import contextlib
import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from ..._inside import probe_macos
from ..._proxy import ollama
from ..._sandbox import loopback
from ..._sandbox.checks import Attempt, Check, Judge, Outcome, fails_with
from ..._systems.seatbelt import baseline
from ..workstation import store
from ..workstation.store import Launch, Mac
from . import confinement

# Not ECONNREFUSED or EACCES: those come from beyond Seatbelt.
_DENIED = fails_with(["EPERM"])
_OTHER_PROGRAMS = (
    *("com.apple.coreservices.launchservicesd", "com.apple.coreservices.appleevents", "com.apple.lsd.mapdb"),
    *("com.apple.lsd.modifydb", "com.apple.lsd.open", "com.apple.pasteboard.1"),
)
_LOOKS_UP_USERS = ("it reaches the service that looks up users", ("service", "com.apple.system.opendirectoryd.libinfo"))


def staged(launch: Launch, mac: Mac, stack: contextlib.ExitStack) -> list[Check]:
    """The targets last until `stack` closes."""
    conceded = "srt's profile allows this, and the back end seatbelt does not" if mac.backend == "srt" else ""
    shared = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/private/tmp", prefix="keyless-verify-")))
    shared.chmod(0o755)
    gate = ("the sandbox reaches its gate", ("connect", "127.0.0.1", mac.gate_ports[0]))
    resolver = [
        *_services(baseline.FEATURES["dns"]),
        # It looks up and fetches the addresses that a certificate names.
        *_services(() if launch.sandbox.tls_trust else baseline.FEATURES["tls_trust"]),
        *_reachable([("connect_unix", baseline.RESOLVER_SOCKET)], _DENIED),
    ]
    return [
        Check("the profile is in force", _open_file(shared), "its workspace is readable", ("read", mac.workspace)),
        Check("the Keychain", _services(baseline.FEATURES["keychain"]), *_LOOKS_UP_USERS, conceded=conceded),
        Check("applications and the clipboard", _services(_OTHER_PROGRAMS), *_LOOKS_UP_USERS, conceded=conceded),
        Check("DNS", resolver, "localhost resolves", ("resolve", "localhost")),
        Check(
            "other loopback ports", [(("connect", "127.0.0.1", port), _not_denied) for port in _ports(launch)], *gate
        ),
        _listening(launch, gate),
        Check("Unix sockets", _open_socket(shared, stack), *gate),
        Check(
            "other terminals",
            _terminal(launch, stack),
            "it opens /dev/null",
            ("terminal", os.devnull),
            conceded=conceded,
        ),
        *_other_process(launch, mac, stack, conceded),
        Check("privileges", [(("account",), _is_unprivileged)], "it reads its own account", ("account",)),
    ]


def _reachable(attempts: Iterable[Attempt], judge: Judge) -> list[tuple[Attempt, Judge]]:
    """Those that succeed out here. Which services exist depends on the release, and on how the operator logged in."""
    kept = []
    for attempt in attempts:
        with contextlib.suppress(OSError):
            probe_macos.ACTIONS[attempt[0]](*attempt[1:])
            kept.append((attempt, judge))
    return kept


def _services(names: Iterable[str]) -> list[tuple[Attempt, Judge]]:
    return _reachable((("service", name) for name in names), fails_with(["EPERM", "ENOENT"]))


def _open_file(directory: Path) -> list[tuple[Attempt, Judge]]:
    path = directory / "file"
    path.touch()
    path.chmod(0o666)
    return [((action, str(path)), _DENIED) for action in ("read", "write")]


def _open_socket(directory: Path, stack: contextlib.ExitStack) -> list[tuple[Attempt, Judge]]:
    path = str(directory / "socket")
    server = stack.enter_context(socket.socket(socket.AF_UNIX))
    server.bind(path)
    server.listen()
    os.chmod(path, 0o777)
    return _reachable([("connect_unix", path)], _DENIED)


def _terminal(launch: Launch, stack: contextlib.ExitStack) -> list[tuple[Attempt, Judge]]:
    ends = os.openpty()
    for end in ends:
        stack.callback(os.close, end)
    os.chown(os.ttyname(ends[1]), launch.owner[0], -1)
    return _reachable([("terminal", os.ttyname(ends[1]))], _DENIED)


def _ports(launch: Launch) -> list[int]:
    """Ollama's, and those of the other sandboxes' servers, unless `egress` lists them."""
    listed = {each.port for each in loopback.host_ports_in(launch.env)}
    declared = {port for other in store.SETTINGS.every() for port in other.ports}
    return sorted({ollama.PORT, *declared} - {*launch.ports, *listed})


def _not_denied(outcome: Outcome) -> bool | None:
    # Nothing listens there now, but the attempt got as far as finding that out.
    return False if outcome.get("error") == "ECONNREFUSED" else _DENIED(outcome)


def _listening(launch: Launch, gate: tuple[str, Attempt]) -> Check:
    with socket.create_server(("127.0.0.1", 0)) as server:
        free = server.getsockname()[1]
    refusals = [(("listen", port), _DENIED) for port in (0, free) if port not in launch.ports]
    if not launch.ports:
        return Check("servers on unlisted ports", refusals, *gate)
    return Check(
        "servers on unlisted ports",
        refusals,
        f"it may listen on {launch.ports[0]}",
        ("listen", launch.ports[0]),
        lambda outcome: bool(outcome["ok"]) or outcome["error"] == "EADDRINUSE",
    )


def _other_process(launch: Launch, mac: Mac, stack: contextlib.ExitStack, conceded: str) -> Iterator[Check]:
    marker = secrets.token_hex(16)
    # Not /bin/sleep, since macOS hides the environment of its own programs anyway. It ends when its input closes.
    decoy = subprocess.Popen(
        [*confinement.python(mac), "-c", "import sys; print(flush=True); sys.stdin.read()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"KEYLESS_DECOY": marker},
        cwd="/",
        user=launch.owner[0],
        group=launch.owner[1],
        extra_groups=[launch.owner[1]],
    )
    stack.enter_context(decoy)
    if decoy.stdout:
        decoy.stdout.readline()

    def unseen(outcome: Outcome) -> bool | None:
        return marker not in outcome["text"] if outcome["ok"] else fails_with(["EPERM", "EINVAL"])(outcome)

    reads = []
    with contextlib.suppress(OSError):
        if marker in probe_macos.environment_of(decoy.pid)["text"]:
            reads.append((("environment_of", decoy.pid), unseen))
    control = ("it reads the system's name in the same way", ("system_name",))
    yield Check("other processes' environment", reads, *control, conceded=conceded)
    signals = _reachable([("signal", decoy.pid)], _DENIED)
    yield Check("signals to other processes", signals, "it signals itself", ("signal", 0))


def _is_unprivileged(outcome: Outcome) -> bool | None:
    return 0 not in outcome["ids"] if outcome["ok"] else None
