"""As much of Ollama's API as the roles use."""

import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


def serve(host, port, answer):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length") or 0)) or "{}")
            status, reply = answer(self.path, body)
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        do_POST = do_GET

    ThreadingHTTPServer((host, int(port)), Handler).serve_forever()


def main():
    models = Path(os.environ["HOME"], ".ollama/models")
    models.mkdir(parents=True, exist_ok=True)

    def answer(path, body):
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
