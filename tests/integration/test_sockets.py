"""Unix sockets on Linux: the sandbox's own work, and the host's lead nowhere, whatever the kernel can tell apart."""

import json
import os
import socket
from pathlib import Path

import pytest

from plugins.module_utils._inside.harden import kernel_tells_sockets_apart
from tests.support.deployment import attempt, inside, keyless
from tests.support.world import LIVE

pytestmark = pytest.mark.without_proxy

POOL = """
import multiprocessing
with multiprocessing.Manager() as manager, multiprocessing.get_context("forkserver").Pool(1) as pool:
    print(manager.list(pool.map(abs, [-1, -2])))
"""
CONNECT = "import socket; socket.socket(socket.AF_UNIX).connect('host.socket')"
SEND = "import socket; socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)[0].sendto(b'x', 'host.datagrams')"
# The installed command, as it behaves on a kernel before 7.1.
OLDER_KERNEL = """
import os, sys
sys.path.insert(0, os.path.realpath("/opt/keyless/lib/current"))
from keyless._inside import harden
harden.kernel_tells_sockets_apart = lambda: False
from keyless._cli.main import main
sys.exit(main(sys.argv[1:]))
"""


@pytest.fixture
def host_sockets(monkeypatch):
    monkeypatch.chdir(LIVE)
    with socket.socket(socket.AF_UNIX) as stream, socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as datagrams:
        stream.bind("host.socket")
        stream.listen()
        datagrams.bind("host.datagrams")
        for name in ("host.socket", "host.datagrams"):
            os.chmod(name, 0o777)
        yield
    for name in ("host.socket", "host.datagrams"):
        os.unlink(name)


@pytest.fixture(params=["this kernel", "an older kernel"])
def tells_apart(request, tmp_path, monkeypatch):
    if request.param == "this kernel":
        return kernel_tells_sockets_apart()
    (tmp_path / "keyless").write_text(f"#!/usr/bin/python3 -IS{OLDER_KERNEL}")
    (tmp_path / "keyless").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return False


def sockets_row(name):
    rows = json.loads(keyless("verify", name, "--json").stdout)[name]
    return next((row["result"], row["detail"]) for row in rows if row["check"] == "Unix sockets")


def test_a_clone_has_its_own_sockets_and_no_user_namespace(tells_apart):
    assert inside("gemini", 'python3 -c "$1"', POOL) == "[1, 2]\n"
    assert "Operation not permitted" in attempt("gemini", "unshare --user true").stderr
    assert (
        inside("gemini", "mkdir /tmp/a /tmp/b; echo moved > /tmp/a/f; ln /tmp/a/f /tmp/b/f; cat /tmp/b/f") == "moved\n"
    )


def test_a_socket_of_the_hosts_in_a_mounted_tree_leads_nowhere(tells_apart, host_sockets):
    tried = attempt("writer", 'for each; do python3 -c "$each" || :; done', CONNECT, SEND, POOL)
    assert tried.stderr.count("PermissionError") == (2 if tells_apart else 3)
    assert tried.stdout == ("[1, 2]\n" if tells_apart else "")
    result, detail = sockets_row("writer")
    assert (result, "its own sockets work" in detail) == ("pass", tells_apart)


def test_opting_in_on_an_older_kernel_opens_them_and_verify_says_so(tells_apart, host_sockets):
    stored = Path("/etc/keyless/sandboxes/writer/launch.json")
    before = stored.read_text()
    stored.write_text(before.replace('"declared": {', '"declared": {"unix_sockets": "always",'))
    try:
        assert (attempt("writer", 'python3 -c "$1"', CONNECT).returncode == 0) == (not tells_apart)
        assert sockets_row("writer")[0] == ("pass" if tells_apart else "open")
    finally:
        stored.write_text(before)
