"""Make the listed ports of the host's loopback answer at the sandbox's own. As a program, then become the command.

It runs as the agent, on its own, with the standard library only. Each connection goes through the gate, which decides.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Mapping

_LONGEST_REPLY = 65536


def listen(address: str, port: int) -> socket.socket | None:
    """None if the port is taken, as by the relay of another command in the same sandbox."""
    with contextlib.suppress(OSError):
        return socket.create_server((address, port), family=socket.AF_INET6 if ":" in address else socket.AF_INET)
    return None


def copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def opens_tunnel(gate: socket.socket, destination: str) -> bool:
    gate.sendall(f"CONNECT {destination} HTTP/1.1\r\nHost: {destination}\r\n\r\n".encode())
    reply = b""
    # A byte at a time, since a server that speaks first follows at once.
    while not reply.endswith(b"\r\n\r\n") and len(reply) < _LONGEST_REPLY and (byte := gate.recv(1)):
        reply += byte
    return reply.split()[1:2] == [b"200"]


def carry(client: socket.socket, destinations: list[str], through: str) -> None:
    """To the first of `destinations` that answers."""
    host, _colon, port = through.rpartition(":")
    with contextlib.suppress(OSError), client:
        for destination in destinations:
            with socket.create_connection((host, int(port))) as gate:
                if opens_tunnel(gate, destination):
                    for each in (client, gate):
                        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    sending = threading.Thread(target=copy, args=(client, gate))
                    sending.start()
                    copy(gate, client)
                    sending.join()
                    return


def serve(listener: socket.socket | None, address: str, port: int, destinations: list[str], gate: str) -> None:
    while listener is None:
        time.sleep(0.1)
        listener = listen(address, port)
    while True:
        try:
            threading.Thread(target=carry, args=(listener.accept()[0], destinations, gate)).start()
        except (OSError, RuntimeError):
            # The sandbox is at one of its limits.
            time.sleep(0.1)


def start(env: Mapping[str, str]) -> None:
    """When it returns, the ports listen."""
    relays = []
    for destination in filter(None, env.get("KEYLESS_HOST_PORTS", "").split(",")):
        host, _colon, port = destination.rpartition(":")
        hosts = ("127.0.0.1", "[::1]") if host == "localhost" else (host,)
        destinations = [f"{each}:{port}" for each in hosts]
        for address in (each.strip("[]") for each in hosts):
            relays.append((listen(address, int(port)), address, int(port), destinations, env["KEYLESS_GATE"]))
    if not relays:
        return
    # Twice, so that the command has no child that it did not start.
    if (child := os.fork()) == 0:
        os.setsid()
        if os.fork():
            os._exit(0)
        os.chdir("/")
        for stream in (0, 1, 2):
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        for relay in relays:
            threading.Thread(target=serve, args=relay).start()
        # Python starts no thread once its first has ended.
        threading.Event().wait()
    os.waitpid(child, 0)
    for listener in filter(None, (relay[0] for relay in relays)):
        listener.close()


def main(argv: list[str]) -> int:
    start(os.environ)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvp(argv[0], argv)
    except OSError as error:
        os.write(2, f"keyless: {argv[0]!r}: {error.strerror}\n".encode())
        return 127 if isinstance(error, FileNotFoundError) else 126


if __name__ == "__main__":
    raise SystemExit(main(sys.argv[1:]))
