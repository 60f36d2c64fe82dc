import socket
import threading
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import jobs
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError


@pytest.fixture
def gate(monkeypatch):
    """It has its port, and does not listen yet."""
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        roster = SimpleNamespace(callers=["alpha"], base_port=listener.getsockname()[1], ports_of=lambda name: (1, 2))
        monkeypatch.setattr(jobs.gate_store, "load_roster", lambda: roster)
        yield listener


def test_a_start_waits_for_a_gate_that_reloads(gate):
    threading.Timer(0.3, gate.listen).start()
    assert jobs.gate_ports_of("alpha") == (1, 2)


def test_a_gate_that_stays_down_is_named(gate):
    with pytest.raises(KeylessError, match="The gate is not running"):
        jobs.gate_ports_of("alpha")
