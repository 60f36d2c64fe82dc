"""A listed port of the host's loopback, beside the sandbox's own servers."""

import socketserver
import threading

import pytest

from tests.support.deployment import attempt, eventually, inside, keyless, site

NAME = "looper"
READ = "import socket, sys; print(socket.create_connection((sys.argv[1], sys.argv[2])).recv(9).decode())"


class Greeter(socketserver.BaseRequestHandler):
    """Like a database, it speaks first, and no HTTP."""

    def handle(self):
        self.request.sendall(b"host")


@pytest.fixture(scope="module")
def ports():
    """Two servers on the host. The first is listed."""
    servers = [socketserver.TCPServer(("127.0.0.1", 0), Greeter) for _each in range(2)]
    for server in servers:
        threading.Thread(target=server.serve_forever, daemon=True).start()
    listed, unlisted = (server.server_address[1] for server in servers)
    site({"name": NAME, "agent": "shell", "models": None, "egress": [f"127.0.0.1:{listed}", "web.test"]})
    yield listed, unlisted
    site({"name": NAME, "state": "absent", "discard": True})
    for server in servers:
        server.shutdown()


def test_a_client_that_knows_no_proxy_reaches_the_listed_port_through_the_gate_and_no_other(ports):
    listed, unlisted = ports
    script = 'python3 -c "$1" localhost "$2"; python3 -c "$1" 127.0.0.1 "$2"; python3 -c "$1" 127.0.0.1 "$3"'
    result = attempt(NAME, script, READ, listed, unlisted)
    assert result.stdout.split() == ["host", "host"] and "ConnectionRefusedError" in result.stderr
    eventually(lambda: f"127.0.0.1:{listed}" in keyless("log", NAME).stdout)
    assert [keyless("why", NAME, f"localhost:{port}").returncode for port in ports] == [0, 1]
    assert keyless("run", NAME, "--", "no-such-program").returncode == 127


def test_its_own_server_answers_under_each_of_its_addresses_even_on_a_port_that_the_host_uses(ports):
    hosts = ("localhost", "127.0.0.1", "127.9.9.9", "0.0.0.0", "[::1]", NAME)
    script = """
        cd /tmp; echo own > index.html; python3 -m http.server -b :: "$1" 2>/dev/null >&2 &
        shift; curl -sS --retry 20 --retry-connrefused "$@" http://web.test/
    """
    answers = inside(NAME, script, ports[1], *(f"http://{host}:{ports[1]}/" for host in hosts))
    assert answers.splitlines() == [*["own"] * len(hosts), "hello from web.test"]


def test_in_a_live_sandbox_the_relay_outlasts_each_command(ports):
    assert keyless("up", NAME).returncode == 0
    assert [inside(NAME, 'python3 -c "$1" localhost "$2"', READ, ports[0]) for _each in range(2)] == ["host\n"] * 2
    assert keyless("verify", NAME).returncode == 0
