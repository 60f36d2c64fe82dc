"""Show a port of a sandbox at the host's loopback. Only the host begins a connection, and only bytes cross."""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import socketserver
import threading
from typing import Any, NoReturn

from ..._base.errors import KeylessError
from ..backend import Backend

ADDRESS = "127.0.0.1"


class Forwarder(socketserver.ForkingTCPServer):
    """Each connection has a process, which moves into the sandbox's network."""

    allow_reuse_address = True
    request_queue_size = max_children = 256

    def __init__(self, backend: Backend, name: str, on_host: int, inside: int) -> None:
        self._backend, self._name, self._inside, self._parent = backend, name, inside, 0
        try:
            super().__init__((ADDRESS, on_host), socketserver.BaseRequestHandler)
        except OSError as error:
            raise KeylessError(
                f"{ADDRESS}:{on_host} cannot be opened: {error.strerror}. End what holds it, or take another port."
            ) from error

    def serve(self) -> int:
        """Until SIGTERM or Ctrl-C, or until the process that started this one is gone."""
        self._parent = os.getppid()
        for number in (signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, _leave)
        try:
            self.serve_forever()
        finally:
            for child in self.active_children or ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(child, signal.SIGKILL)
        return 0

    def service_actions(self) -> None:
        super().service_actions()
        if os.getppid() != self._parent:
            _leave()

    def finish_request(self, request: Any, client_address: Any) -> None:
        self.socket.close()
        for _network in self._backend.networks(self._name):
            for family, address in ((socket.AF_INET, ADDRESS), (socket.AF_INET6, "::1")):
                with contextlib.suppress(OSError), socket.socket(family) as inner:
                    inner.connect((address, self._inside))
                    _splice(request, inner)
                    return


def _leave(*_signal: object) -> NoReturn:
    raise SystemExit(0)


def _splice(outer: socket.socket, inner: socket.socket) -> None:
    def carry(source: socket.socket, target: socket.socket) -> None:
        try:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)
        except OSError:
            for each in (source, target):
                with contextlib.suppress(OSError):
                    each.shutdown(socket.SHUT_RDWR)

    inward = threading.Thread(target=carry, args=(outer, inner), daemon=True)
    inward.start()
    carry(inner, outer)
    inward.join()
