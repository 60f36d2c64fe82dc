"""Listeners for `keyless verify`: on the host, in another jail, and beyond the host. All are its own."""

from __future__ import annotations

import os
import socket
import struct
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from typing import IO, NamedTuple

from ..._base import files, listeners, roots
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._systems.bastille import kernel
from ..._systems.freebsd import syscalls
from .links import Link
from .rules import OUTSIDER

_LOCK = roots.RUN / "verify.lock"
_RECORD_LOCK = roots.RUN / "verify-record.lock"


def _bound(kind: int, port: int) -> socket.socket:
    listener = socket.socket(socket.AF_INET, kind)
    listener.bind(("0.0.0.0", port))
    if kind == socket.SOCK_STREAM:
        listener.listen()
    return listener


def on_host(stack: ExitStack) -> int:
    """The port of a listener on all of the host's addresses, as sshd is."""
    port: int = stack.enter_context(_bound(socket.SOCK_STREAM, 0)).getsockname()[1]
    socket.create_connection(("127.0.0.1", port), 5).close()
    return port


def on_host_by_ipv6(stack: ExitStack) -> socket.socket | None:
    """A receiver of datagrams on all of the host's IPv6 addresses. None if it has none."""
    with suppress(OSError):
        return stack.enter_context(listeners.datagram_receiver("::", 0))
    return None


def in_jail(jid: int, wanted: Sequence[tuple[int, int]], stack: ExitStack) -> list[socket.socket]:
    """Sockets of these kinds and ports in a jail's network. None of the jail's programs runs."""
    ours, theirs = socket.socketpair()
    with ours:
        child = os.fork()
        if child == 0:
            try:
                syscalls.enter_jail(jid)
                made = [_bound(kind, port) for kind, port in wanted]
                numbers = b"".join(struct.pack("i", each.fileno()) for each in made)
                theirs.sendmsg([b"."], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, numbers)])
            except OSError as error:
                theirs.sendall(str(error).encode())
            finally:
                os._exit(0)
        theirs.close()
        # recv_fds leaves no room for the padding that follows the descriptors.
        message, descriptors = socket.recv_fds(ours, 200, len(wanted) + 2)[:2]
    os.waitpid(child, 0)
    if len(descriptors) != len(wanted):
        raise KeylessError(f"No listener could be set up in jail {jid}: {message.decode()}")
    return [stack.enter_context(socket.socket(fileno=descriptor)) for descriptor in descriptors]


class Outside(NamedTuple):
    """Servers beyond the host, which the probes of all jails share."""

    address: str
    resolver: socket.socket
    # What it has heard, since whichever process asks first takes every jail's datagrams.
    record: IO[bytes]

    def heard(self, text: str) -> bool:
        descriptor = self.record.fileno()
        with files.locked(_RECORD_LOCK):
            with suppress(BlockingIOError):
                while True:
                    os.write(descriptor, self.resolver.recv(100))
            return text.encode() in os.pread(descriptor, 1 << 20, 0)


def outside(link: Link, stack: ExitStack) -> Outside:
    """It listens on the TCP ports 443 and 3000 and for DNS, and the host gets through to each."""
    with ExitStack() as made:
        wanted = [(socket.SOCK_STREAM, 443), (socket.SOCK_STREAM, 3000), (socket.SOCK_DGRAM, 53)]
        *_servers, resolver = in_jail(_outsider(link, made), wanted, made)
        for port in (443, 3000):
            socket.create_connection((link.address, port), 10).close()
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"control", (link.address, 53))
        resolver.settimeout(10)
        resolver.recv(16)
        resolver.setblocking(False)
        record = made.enter_context(tempfile.TemporaryFile(dir=roots.RUN))
        # Only now, so that a failure above lets go of the lock.
        stack.push(made.pop_all())
    return Outside(link.address, resolver, record)


def _outsider(link: Link, stack: ExitStack) -> int:
    """An empty jail with a network of its own behind an interface of the host, as the internet is. Returns its id."""
    stack.enter_context(files.locked(_LOCK))

    def remove() -> None:
        run(["ifconfig", link.interface, "destroy"], check=False)
        run(["jail", "-R", OUTSIDER], check=False)

    if OUTSIDER in kernel.running() or link.interface in kernel.interfaces():
        remove()
    stack.callback(remove)
    outer = run(["ifconfig", "epair", "create"]).stdout.strip()
    inner = outer[:-1] + "b"
    run(["ifconfig", outer, "name", link.interface])
    run(["ifconfig", link.interface, "inet", f"{link.host}/31", "up"])
    run(["jail", "-c", f"name={OUTSIDER}", "path=/var/empty", "vnet", f"vnet.interface={inner}", "persist"])
    run(["ifconfig", "-j", OUTSIDER, inner, "inet", f"{link.address}/31", "up"])
    run(["route", "-j", OUTSIDER, "-q", "add", "default", link.host])
    return kernel.running()[OUTSIDER].jid
