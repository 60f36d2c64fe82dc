"""As much of LiteLLM's and Ollama's APIs as the roles use."""

import hashlib
import json
import os
import re
import ssl
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def serve(host, port, answer, context=None):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
            key = self.headers.get("Authorization", "").removeprefix("Bearer ")
            status, reply = answer(self.path.partition("?")[0], body, key)
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

    server = ThreadingHTTPServer((host, int(port)), Handler)
    if context:
        server.socket = context.wrap_socket(server.socket, server_side=True)
    server.serve_forever()


def litellm(environment, *words):
    options = dict(word.removeprefix("--").split("=", 1) for word in words)
    master_key = json.loads(Path(environment).read_text())["LITELLM_MASTER_KEY"]
    served = re.findall(r'model_name: "(.*)"', Path(options["config"]).read_text())
    rows = {}

    def token(secret):
        return hashlib.sha256(secret.encode()).hexdigest()

    def answer(path, body, key):
        row = rows.get(token(key))
        if path == "/health/readiness":
            return 200, {"db": "connected"}
        if path == "/v1/models" and (row or key == master_key):
            return 200, {"data": [{"id": name} for name in (row["models"] if row else served)]}
        if key != master_key:
            return 401, {"detail": "unknown key"}
        if path == "/key/generate":
            hashed = token(body.pop("key"))
            rows[hashed] = {**body, "token": hashed}
        elif path == "/key/update":
            rows[body.pop("key")].update(body)
        elif path == "/key/delete":
            for hashed in body["keys"]:
                del rows[hashed]
        replies = {
            "/keyless/guard": {"guard": 1, "unpriced_models": []},
            "/model/deprecations": {"deprecated": [], "imminent": []},
            "/model/info": {"data": [{"model_name": name} for name in served]},
            "/key/list": {"keys": list(rows.values()), "total_count": len(rows), "total_pages": 1},
            **{f"/key/{verb}": {} for verb in ("generate", "update", "delete")},
        }
        return (200, replies[path]) if path in replies else (404, {"detail": "Not Found"})

    context = None
    if "ssl_certfile_path" in options:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(options["ssl_certfile_path"], options["ssl_keyfile_path"])
    serve(options["host"], options["port"], answer, context)


def ollama():
    models = Path(os.environ["HOME"], ".ollama/models")
    models.mkdir(parents=True, exist_ok=True)

    def answer(path, body, _key):
        if path == "/api/pull":
            if body["model"].startswith("no-such"):
                return 500, {"error": "pull model manifest: file does not exist"}
            (models / (body["model"] if ":" in body["model"] else f"{body['model']}:latest")).touch()
        replies = {
            "/api/version": {"version": "0.0.0"},
            "/api/tags": {"models": [{"name": model.name} for model in models.iterdir()]},
            "/api/pull": {"status": "success"},
        }
        return 200, replies[path]

    serve(*os.environ["OLLAMA_HOST"].split(":"), answer)
