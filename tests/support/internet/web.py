"""HTTP and HTTPS for every name, with a log of each request."""

import contextlib
import http.server
import json
import socketserver
import ssl
from urllib.parse import urlsplit

from . import ADDRESSES, PUBLIC_ADDRESS, forge, registries
from .commands import run

NAMES = ("web", "other", "unlisted", "git", "npm", "pypi", "maven", "go", "crates", "internal", "private", "*.wild")


def tls_context(directory):
    certificate, key = directory / "server.crt", directory / "server.key"
    if not certificate.exists():
        new = ["openssl", "req", "-x509", "-noenc", "-days", "365", "-newkey", "ec", "-pkeyopt", "group:P-256"]
        authority = ["-subj", "/CN=Stand-in internet", "-addext", "keyUsage=critical,keyCertSign"]
        run(*new, *authority, "-keyout", "ca.key", "-out", "ca.crt", cwd=directory)
        subjects = [*(f"DNS:{name}.test" for name in NAMES), *(f"IP:{address}" for address in ADDRESSES)]
        leaf = ["-subj", "/CN=web.test", "-CA", "ca.crt", "-CAkey", "ca.key"]
        for text in (
            f"subjectAltName={','.join(subjects)}",
            "basicConstraints=CA:FALSE",
            "extendedKeyUsage=serverAuth",
        ):
            leaf += ["-addext", text]
        run(*new, *leaf, "-keyout", key, "-out", certificate, cwd=directory)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def read_body(self):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def record(self, host):
        address, port = self.server.server_address
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        entry = {"host": host, "path": self.path, "headers": headers, "method": self.command}
        with (self.server.directory / "http.log").open("ab", buffering=0) as log:
            log.write(json.dumps({**entry, "address": address, "port": port}).encode() + b"\n")

    def answer(self, host, origin, body):
        if host in ("git.test", PUBLIC_ADDRESS) and self.path.startswith("/project.git/"):
            return forge.answer(self.server.directory, self.command, self.path, self.headers, body)
        page = registries.pages(host, origin).get(self.path.partition("?")[0])
        return (200, {"Content-Type": page[0]}, page[1]) if page else (404, {}, b"not found\n")

    def do_GET(self):
        origin = f"{'https' if self.server.tls else 'http'}://{self.headers.get('Host', self.server.server_address[0])}"
        host = urlsplit(origin).hostname
        self.record(host)
        status, headers, body = self.answer(host, origin, self.read_body())
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_PUT = do_GET

    def log_message(self, *args):
        """http.log has it all."""


class Server(socketserver.ThreadingTCPServer):
    """Not http.server's, which looks up its own name in DNS."""

    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, address, directory, tls):
        self.directory, self.tls = directory, tls
        super().__init__(address, Handler)

    def finish_request(self, request, client_address):
        # The handshake is in the connection's own thread, so that a silent client holds up no other.
        with contextlib.suppress(ssl.SSLError, ConnectionError):
            connection = self.tls.wrap_socket(request, server_side=True) if self.tls else request
            with connection:
                super().finish_request(connection, client_address)


def servers(directory):
    tls = tls_context(directory)
    ports = {80: None, 443: tls, 8443: tls}
    return [Server((address, port), directory, context) for address in ADDRESSES for port, context in ports.items()]
