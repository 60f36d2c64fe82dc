"""Ending a tunnel on a Mac, with real processes and lsof, whose field output is the same on Linux."""

import contextlib
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import system
from ansible_collections.keyless.sandbox.plugins.module_utils._base.commands import find_program
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import revocation
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.squid import Connection
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.macos import marks, tunnels

CLIENT = """
import signal, socket, sys
signal.signal(signal.SIGTERM, getattr(signal, sys.argv[2]))
held = socket.create_connection(("127.0.0.1", int(sys.argv[1])))
sys.stdin.read()
"""


@pytest.fixture
def connect():
    with contextlib.ExitStack() as stack:
        gate = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        gate.settimeout(60)
        port = gate.getsockname()[1]

        def start(on_term="SIG_DFL"):
            words = [sys.executable, "-IS", "-c", CLIENT, str(port), on_term]
            process = stack.enter_context(subprocess.Popen(words, stdin=subprocess.PIPE))
            accepted, peer = gate.accept()
            stack.enter_context(accepted)
            return process, Connection(peer[1], port, "example.org", 443)

        yield start


@pytest.mark.skipif(not find_program("lsof"), reason="lsof is not installed")
@pytest.mark.parametrize(("on_term", "ends_by"), [("SIG_DFL", signal.SIGTERM), ("SIG_IGN", signal.SIGKILL)])
def test_only_a_sandboxs_holder_of_a_withdrawn_tunnel_is_ended(connect, monkeypatch, on_term, ends_by):
    (holder, withdrawn), (neighbour, _allowed), (operator, outside) = connect(on_term), connect(), connect()
    monkeypatch.setattr(system, "NAME", "macos")
    monkeypatch.setattr(tunnels, "_SECONDS_TO_LEAVE", 1)
    monkeypatch.setattr(marks, "in_any_session", lambda: [holder.pid, neighbour.pid])
    warnings = []
    revocation.cut([], warnings.append)
    assert (holder.poll(), warnings) == (None, [])
    revocation.cut([withdrawn, outside], warnings.append)
    assert holder.wait(60) == -ends_by
    assert (neighbour.poll(), operator.poll()) == (None, None)
    assert [warning.rpartition(": ")[2] for warning in warnings] == [f"[{holder.pid}]"]


def test_a_session_is_known_by_its_group(monkeypatch):
    listing = "    1     0 Ss\n   70    -2 S\n  501    20 S+\n  600 2000000007 S\n  601 2000000007 Z\n"
    monkeypatch.setattr(marks, "run", lambda _words: SimpleNamespace(stdout=listing))
    assert marks.in_any_session() == marks._processes(2000000007) == [600]
    assert marks._processes(2000000008) == []
