"""A project of the operator's and its clone, with the real git on both sides."""

import base64
import contextlib
import functools
import http.server
import json
import os
import shlex
import socketserver
import tempfile
import threading
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import clone

from tests.support.declaration import declared
from tests.support.exporting import sh

TOKEN = "forge-token-for-tests"
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="Only root can run git with its groups cleared.")


def project(place, script="", name="project"):
    """With one commit, of what the script has made."""
    top = Path(place, name).resolve()
    top.mkdir()
    sh(top, f"git init -qb main; echo hello > index.html\n{script}\ngit add -A; git commit -qm First")
    return top


def cloned(source, place=None, **workspace):
    """The clone, and the run's warnings as one text."""
    target = Path(tempfile.mkdtemp(prefix="clone", dir=place or source.parent)).resolve()
    sandbox = declared(workspace={"src": str(source), **workspace}, secrets={"GIT_TOKEN": TOKEN})
    return target, "\n".join(clone.fill(target, str(source), sandbox, (0, 0)))


class Forge(http.server.SimpleHTTPRequestHandler):
    """Git's plain HTTP protocol and LFS's downloads, for the repositories in a directory. It wants the token."""

    def do_GET(self):
        self.server.seen.append((self.path, self.headers.get("Authorization")))
        path, _mark, query = self.path.partition("?")
        if self.headers.get("Authorization") != f"Basic {base64.b64encode(f'git:{TOKEN}'.encode()).decode()}":
            self.reply(401, {"WWW-Authenticate": "Basic"})
        elif path.startswith("/to/"):
            self.reply(302, {"Location": f"http://{path.removeprefix('/to/').replace('+', ':')}?{query}"})
        elif path.endswith("/info/lfs/objects/batch"):
            store = f"http://{self.headers['Host']}{path.removesuffix('/info/lfs/objects/batch')}/lfs/objects"
            wanted = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["objects"]
            for each in wanted:
                name = each["oid"]
                each["actions"] = {"download": {"href": f"{store}/{name[:2]}/{name[2:4]}/{name}"}}
            self.reply(200, {"Content-Type": "application/vnd.git-lfs+json"}, json.dumps({"objects": wanted}).encode())
        else:
            super().do_GET()

    do_POST = do_GET

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_arguments):
        """`seen` has it."""


@contextlib.contextmanager
def forge(directory, address="127.0.0.1"):
    with socketserver.ThreadingTCPServer((address, 0), functools.partial(Forge, directory=directory)) as server:
        server.seen, server.url = [], f"http://{address}:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def published(place, name, script="", modules=()):
    """As NAME.git. `modules` has the path, the project and the URL of each submodule."""
    top = project(place, script, name)
    for path, other, url in modules:
        commit = sh(place / other, "git rev-parse HEAD").strip()
        for words in (
            ["update-index", "--add", "--cacheinfo", f"160000,{commit},{path}"],
            *(
                ["config", "--file=.gitmodules", f"submodule.{path}.{key}", value]
                for key, value in (("path", path), ("url", url))
            ),
            ["add", ".gitmodules"],
        ):
            sh(top, shlex.join(["git", *words]))
    sh(top, "git commit -q --allow-empty -m Submodules; git update-server-info")
    (place / f"{name}.git").symlink_to(top / ".git")
    return top
