"""Set up targets on the host, and probe them from inside a sandbox."""

from __future__ import annotations

import contextlib
import json
import os
import pwd
import select
import socket
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .._base import files, listeners, roots
from .._base.errors import KeylessError
from .._gate import converge as gate
from .._gate import decisions, squid, wanted
from .._gate import store as gate_store
from .._model.egress import authority
from . import checks
from .backend import Backend
from .checks import Boundary, Check

_MASTER_KEY = roots.CONFIG / "proxy" / "master.key"
_LONGEST_RUN = 120


def verify(backend: Backend, names: Sequence[str]) -> dict[str, list[dict[str, str]]]:
    of_the_gate = _inspect_gate() if names else {}
    return {name: [of_the_gate, *_verify(backend, backend.boundary(name))] for name in names}


def _inspected(layer: str, faults: Sequence[str]) -> dict[str, str]:
    detail = "; ".join(faults) + ". Run site.yml." if faults else "the host finds it as declared"
    return {"check": layer, "result": "fail" if faults else "pass", "detail": detail}


def _inspect_gate() -> dict[str, str]:
    """No probe would find an opening for one chosen host."""
    layer = "the gate's configuration"
    try:
        with files.locked(gate.LOCK, shared=True):
            return _inspected(layer, gate.drift(wanted.load()))
    except (KeylessError, OSError) as error:
        return {"check": layer, "result": "unknown", "detail": str(error)}


def _verify(backend: Backend, boundary: Boundary) -> list[dict[str, str]]:
    rows = [_inspected(layer, faults) for layer, faults in boundary.inspected.items()]
    try:
        with _targets(boundary) as targets, contextlib.ExitStack() as staged:
            planned = [*checks.checks(boundary, targets), *boundary.staged_checks(staged)]
            with _noted_in_the_log(boundary.name, planned):
                outcomes = _attempt_inside(backend, boundary, planned)
            return rows + [checks.judge(check, outcomes) for check in planned]
    except (KeylessError, OSError) as error:
        rows += [_inspected(check.name, check.faults) for check in boundary.own_checks if check.faults]
        return [*rows, {"check": "start", "result": "unknown", "detail": str(error)}]


@contextlib.contextmanager
def _noted_in_the_log(name: str, planned: Sequence[Check]) -> Iterator[None]:
    """So that `keyless log` and `status` can tell these refusals from the agent's."""
    aims = set()
    for action, *words in (attempt for check in planned for attempt, _judge in check.refusals):
        if action in ("connect", "datagram"):
            aims.add(authority(words[0].partition("%")[0], words[1]))
        elif action == "request":
            aims.add(words[3])

    def note(end: float) -> None:
        # On a full disk the probes matter more.
        with contextlib.suppress(OSError):
            decisions.note_probe_run(name, decisions.ProbeRun(start, end, sorted(aims)))

    start = int(time.time())
    note(start + _LONGEST_RUN)
    try:
        yield
    finally:
        note(time.time() + 1)


def _attempt_inside(backend: Backend, boundary: Boundary, planned: Sequence[Check]) -> dict[str, Any]:
    attempts = [check.control for check in planned] + [one for check in planned for one, _judge in check.refusals]
    # A restart of the host empties it.
    files.write(files.directory(roots.RUN))
    with contextlib.ExitStack() as stack:
        # In memory: the answer holds the sandbox's environment, secrets included.
        request, answer, errors = streams = [
            stack.enter_context(tempfile.TemporaryFile("w+", dir=roots.RUN, errors="replace")) for _stream in range(3)
        ]
        json.dump({checks.label(attempt): attempt for attempt in attempts}, request)
        request.seek(0)
        try:
            with backend.started(boundary.name, boundary.probe, [file.fileno() for file in streams], {}) as session:
                session.wait()
            answer.seek(0)
            return dict(json.load(answer))
        except (KeylessError, ValueError) as error:
            errors.seek(0)
            raise KeylessError(f"{errors.read(1000).strip()} {error}".strip()) from error


@contextlib.contextmanager
def _targets(boundary: Boundary) -> Iterator[checks.Targets]:
    roster = gate_store.load_roster()
    others = [port for other in roster.callers if other != boundary.name for port in roster.ports_of(other)]
    keys = [*map(gate_store.load_key, gate_store.names_with_keys()), files.read_text(_MASTER_KEY)]
    keys += _provider_keys()
    with contextlib.ExitStack() as stack:
        servers, receivers = [], {}
        for address in boundary.host_addresses:
            # A host may have IPv6 switched off.
            with contextlib.suppress(OSError):
                port, receivers[address] = _listen(address, stack)
                servers.append((address, port))
        yield checks.Targets(
            listeners=servers,
            other_gate_ports=[roster.base_port, *others],
            proxy=roster.proxy,
            private_paths={str(path): [path.stat().st_dev, path.stat().st_ino] for path in _private_paths(boundary)},
            keys=[key.strip() for key in keys if key and key.strip()],
            heard=lambda address: bool(select.select([receivers[address]], [], [], 0)[0]),
            looked_up=lambda name: _was_looked_up(name, roster.base_port),
        )


def _provider_keys() -> list[str]:
    """If the proxy is on this host. Short ones are stand-ins, such as "none" for a local server."""
    variables = json.loads(files.read_text(_MASTER_KEY.with_name("environment.json")) or "{}")
    return [value for name, value in variables.items() if name.startswith("KEYLESS_MODEL_") and len(value) >= 16]


def _was_looked_up(name: str, port: int) -> bool | None:
    try:
        # The report cuts a name short.
        return name[:24] in squid.names_looked_up(port, gate_store.load_key(wanted.MANAGER) or "")
    except KeylessError:
        return None


def _listen(address: str, stack: contextlib.ExitStack) -> tuple[int, socket.socket]:
    """A TCP and a UDP listener on one port, both shown to work from outside the sandbox."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    server = stack.enter_context(socket.create_server((address, 0), family=family))
    port = server.getsockname()[1]
    socket.create_connection((address, port), 5).close()
    return port, stack.enter_context(listeners.datagram_receiver(address, port))


def _private_paths(boundary: Boundary) -> list[Path]:
    homes = [Path(pwd.getpwuid(uid).pw_dir) for uid in (0, int(os.environ.get("SUDO_UID", "0")))]
    gate = [gate_store.CONFIG / "squid.conf", gate_store.KEYS, *gate_store.KEYS.glob("*")]
    paths = (*homes, *gate, _MASTER_KEY, _MASTER_KEY.parent, *boundary.private_paths)
    return [path for path in paths if path.exists() and os.path.realpath(path) not in boundary.listable]
