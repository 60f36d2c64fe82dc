import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import http
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import certificate


class Echo(BaseHTTPRequestHandler):
    def do_POST(self):
        self.send_response(302)
        self.send_header("Location", "/elsewhere")
        self.send_header("Seen", f"{self.command} {self.headers['Authorization']}")
        self.end_headers()
        self.wfile.write(self.rfile.read(int(self.headers.get("Content-Length", 0))) or b"[1, 2]")

    do_GET = do_POST


@pytest.fixture
def server(tmp_path):
    key, signed, _receipt = certificate.generate(["DNS:keyless-proxy"])
    (tmp_path / "pem").write_text(key.text + signed.text)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "pem")
    with HTTPServer(("127.0.0.1", 0), Echo) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.server_port, ssl.create_default_context(cadata=signed.text)
        server.shutdown()


def test_a_reply_comes_back_as_it_is(server):
    port, trust = server
    options = {"tls": trust, "certificate_name": "keyless-proxy"}
    posted = http.request("127.0.0.1", port, "/", {}, authorization="Bearer k", **options)
    assert (posted.status, posted.headers["Seen"], posted.json()) == (302, "POST Bearer k", {})
    got = http.request("127.0.0.1", port, "/", most_bytes=3, **options)
    assert (got.headers["Seen"], got.body, got.json()) == ("GET None", b"[1,", None)


def test_a_certificate_for_another_name_is_refused(server):
    port, trust = server
    with pytest.raises(http.NoAnswer) as refusal:
        http.request("127.0.0.1", port, "/", tls=trust)
    assert isinstance(refusal.value.__cause__, ssl.SSLCertVerificationError)
