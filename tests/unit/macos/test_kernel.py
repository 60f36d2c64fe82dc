"""Where a Mac's kernel answers otherwise than Linux, which the simulated Mac cannot show."""

import errno
import io
import os
import signal
import socket
import subprocess

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import listeners, system
from ansible_collections.keyless.sandbox.plugins.module_utils._inside import job


@pytest.mark.parametrize("name", ["macos", "linux"])
@pytest.mark.parametrize("address", ["127.0.0.1", "0.0.0.0"])
def test_a_port_is_taken_while_anything_listens_there(name, address, monkeypatch):
    monkeypatch.setattr(system, "NAME", name)
    with socket.create_server(("127.0.0.1", 0)) as other:
        port = other.getsockname()[1]
        if name == "macos":
            # Root's own attempt to bind succeeds there.
            monkeypatch.setattr(socket, "create_server", lambda *_address, **_options: io.BytesIO())
        with pytest.raises(OSError, match="in use") as refusal:
            listeners.require_free(address, port)
    assert refusal.value.errno == errno.EADDRINUSE
    listeners.require_free(address, port)


def test_a_signal_is_passed_on_where_the_group_gives_eperm(monkeypatch):
    def refuse(_group, _number):
        raise PermissionError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "killpg", refuse)
    reader, writer = os.pipe()
    os.write(writer, bytes([signal.SIGTERM]))
    os.close(writer)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        job._pass_signals(reader, child.pid, lambda: None)
        assert child.wait() == -signal.SIGTERM
    os.close(reader)
