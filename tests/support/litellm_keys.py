"""Ways to reach the test host's LiteLLM: through the modules, directly, and through a relay that misbehaves."""

import contextlib
import http.client
import http.server
import importlib
import io
import json
import secrets
import ssl
import threading
from pathlib import Path

from ansible.module_utils.common import warnings
from ansible.module_utils.testing import patch_module_args

MASTER_KEY_FILE = Path("/etc/keyless/proxy/master.key")
CONNECTION = {"url": "http://127.0.0.1:4000", "master_key_file": str(MASTER_KEY_FILE)}


def master_key():
    return MASTER_KEY_FILE.read_text().strip()


def new_secret():
    return f"sk-{secrets.token_hex(16)}"


def call_module(name, **options):
    module = importlib.import_module(f"ansible_collections.keyless.sandbox.plugins.modules.{name}")
    output = io.StringIO()
    arguments = patch_module_args({**CONNECTION, "_ansible_diff": True, **options})
    # Ansible expects a process to run one module, and would repeat the warnings of earlier calls.
    warnings._global_warnings.clear()
    with arguments, contextlib.redirect_stdout(output), contextlib.suppress(SystemExit):
        module.main()
    assert master_key() not in output.getvalue()
    return json.loads(output.getvalue())


def manage(**options):
    result = call_module("litellm_key", **{"spend_delay": 0, **options})
    assert not result.get("failed"), result["msg"]
    return result


def refusal(**options):
    result = call_module("litellm_key", **{"spend_delay": 0, **options})
    assert result.get("failed"), result
    return result["msg"]


def read(**options):
    return call_module("litellm_key_info", **options)["virtual_keys"]


def change(**options):
    """Check, apply, and apply again. Returns the actions, once the prediction has proved exact."""
    before = request("GET", "/key/list?size=100&return_full_object=true", master_key())[1]["keys"]
    predicted = manage(_ansible_check_mode=True, **options)
    after = request("GET", "/key/list?size=100&return_full_object=true", master_key())[1]["keys"]
    fields = ("token", "key_alias", "blocked", "models", "metadata", "max_budget", "rpm_limit", "expires")
    assert [[row[name] for name in fields] for row in before] == [[row[name] for name in fields] for row in after]
    real = manage(**options)
    assert real["changed"]
    assert predicted == real
    assert not manage(**options)["changed"]
    return real["actions"]


def exchange(method, path, secret, body):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 4000, timeout=60)) as connection:
        connection.request(
            method, path, body, {"Authorization": f"Bearer {secret}", "Content-Type": "application/json"}
        )
        response = connection.getresponse()
        return response.status, response.read()


def request(method, path, secret, body=None):
    status, content = exchange(method, path, secret, None if body is None else json.dumps(body))
    return status, json.loads(content)


def admin(path, **body):
    status, reply = request("POST", path, master_key(), body)
    assert status == 200, reply
    return reply


def chat(secret, model="gpt-test"):
    """The status of one call. With a priced model it costs two cents."""
    body = {"model": model, "max_tokens": 1, "messages": [{"role": "user", "content": "hello"}]}
    return request("POST", "/v1/chat/completions", secret, body)[0]


@contextlib.contextmanager
def relay(intercept=lambda method, path: None, certificate=None):
    """Yields a URL and the requests made to it. `intercept` may answer with a status, or with one and a body."""
    seen = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            path = self.path.partition("?")[0]
            seen.append((self.command, path))
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = intercept(self.command, path)
            status, content = answer if isinstance(answer, tuple) else (answer, b"{}")
            if status is None:
                status, content = exchange(self.command, self.path, self.headers["Authorization"].split()[1], body)
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(content)

        do_POST = do_GET

        def log_message(self, *args):
            """`seen` has it all."""

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*certificate)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if certificate else 'http'}://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
