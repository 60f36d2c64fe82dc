"""Keep one account of a test host on loopback, and see which names it tries to reach."""

import contextlib
import pwd
import socket
import socketserver
import threading
from pathlib import Path

from tests.support.internet import dns
from tests.support.internet.commands import run

TABLE = "53"


class _NameServer(socketserver.UDPServer):
    def server_bind(self):
        # It answers at the real name server's address, which is not this host's.
        self.socket.setsockopt(socket.SOL_IP, socket.IP_TRANSPARENT, 1)
        super().server_bind()


@contextlib.contextmanager
def cut_off(account):
    """A set that gains each name that the account looks up during the block. Other accounts keep their network."""
    names = set()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            packet, channel = self.request
            asked = dns.question(packet)
            names.add(asked[0])
            channel.sendto(dns.reply(packet, *asked), self.client_address)

    uid = pwd.getpwnam(account).pw_uid
    rule = ["uidrange", f"{uid}-{uid}", "table", TABLE]
    _keyword, address = Path("/etc/resolv.conf").read_text().split()
    with _NameServer((address, 53), Handler) as server, contextlib.ExitStack() as undo:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        undo.callback(server.shutdown)
        run("ip", "route", "replace", "local", "default", "dev", "lo", "src", "127.0.0.1", "table", TABLE)
        run("ip", "rule", "add", *rule)
        undo.callback(run, "ip", "rule", "delete", *rule)
        yield names
