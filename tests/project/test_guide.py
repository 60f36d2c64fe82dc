"""The guide "Working on a real project", with its own declaration and commands. They run in this order."""

import base64
import http.server
import json
import os
import subprocess
import threading
import urllib.parse
from pathlib import Path

import pytest
import yaml

from tests.manual.pages import CHECKOUT, DOCS, blocks
from tests.support.deployment import INVENTORY, eventually, keyless, playbook

GUIDE = "guides/real-project.md"
EXAMPLE = DOCS / "examples/web-project"
NODE = Path("/opt/keyless/runtimes/node/bin")
BROWSE = """
import { chromium } from "@playwright/test";
const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args: ["--no-proxy-server"] });
const page = await browser.newPage();
await page.goto("http://127.0.0.1:5173/");
await page.getByLabel("Name").fill("From the host");
await page.getByRole("button").click();
await page.getByText("From the host").waitFor();
console.log("signed");
// Through the dev server's WebSocket, with no reload of ours.
await page.getByRole("heading", { name: "Visitors" }).waitFor({ timeout: 0 });
console.log(JSON.stringify(await page.getByRole("listitem").allTextContents()));
await browser.close();
"""

pytestmark = pytest.mark.skipif(
    not Path("/run/keyless-test-host").exists(), reason="It needs a test host, which `make test-project` provides."
)


def typed(containing):
    (block,) = (block for block in blocks(GUIDE, "sh") if containing in block)
    author = {
        f"GIT_{who}_{what}": "me@keyless.invalid" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
    }
    options = {"cwd": CHECKOUT, "env": {**os.environ, **author}, "input": "", "text": True, "timeout": 600}
    done = subprocess.run(["bash", "-ec", block], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)
    assert done.returncode == 0, done.stdout
    return done.stdout


def deploy(*sandboxes, skipped):
    variables = {"sandboxes": sandboxes, "sandbox_eval_engines": []}
    playbook("-i", INVENTORY, "site.yml", f"--skip-tags={skipped}", variables=variables)


class Registry(http.server.BaseHTTPRequestHandler):
    """Serves the example's locked packages from npm's cache, so that the sandbox's traffic stays on this host."""

    def log_message(self, *_words):
        pass

    def do_GET(self):
        name, _slash, is_archive = urllib.parse.unquote(self.path[1:]).partition("/-/")
        locked = json.loads((EXAMPLE / "package-lock.json").read_text())["packages"][f"node_modules/{name}"]
        digest, version = base64.b64decode(locked["integrity"].removeprefix("sha512-")).hex(), locked["version"]
        dist = {"tarball": f"http://{self.headers['Host']}/{name}/-/package.tgz", "integrity": locked["integrity"]}
        body = json.dumps({"name": name, "versions": {version: {**locked, "name": name, "dist": dist}}}).encode()
        if is_archive:
            body = (
                Path.home() / ".npm/_cacache/content-v2/sha512" / digest[:2] / digest[2:4] / digest[4:]
            ).read_bytes()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(scope="module")
def on_the_host(tmp_path_factory):
    """A copy of the example with its packages, for the host's own browser."""
    deploy({"name": "first", "agent": "shell"}, skipped="verify")
    copy = tmp_path_factory.mktemp("host") / "site"
    subprocess.run(["cp", "-r", EXAMPLE, copy], check=True)
    subprocess.run([NODE / "node", NODE / "npm", "ci", "--ignore-scripts"], cwd=copy, check=True, timeout=600)
    return copy


@pytest.fixture(scope="module")
def browser(on_the_host):
    typed("cp -r")
    (declared,) = yaml.safe_load(blocks(GUIDE, "yaml")[0])["sandboxes"]
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Registry) as registry:
        threading.Thread(target=registry.serve_forever, daemon=True).start()
        address = f"127.0.0.1:{registry.server_port}"
        env = {**declared["env"], "NPM_CONFIG_REGISTRY": f"http://{address}/", "NPM_CONFIG_AUDIT": "false"}
        deploy({**declared, "models": ["claude-test"], "egress": [address], "env": env}, skipped="proxy")
        eventually(lambda: "Local:" in keyless("services", "site", "web").stdout)
        command = [NODE / "node", "--input-type=module", "--eval", BROWSE]
        with subprocess.Popen(command, cwd=on_the_host, stdout=subprocess.PIPE, text=True) as process:
            yield process
            process.kill()
        registry.shutdown()


def test_the_hosts_browser_reaches_the_dev_server_and_its_database(browser):
    assert browser.stdout.readline() == "signed\n"
    assert "allowed  CONNECT 127.0.0.1:" in keyless("log", "site").stdout


def test_both_services_run(browser):
    output = typed("keyless services")
    assert [line.split()[:2] for line in output.splitlines()[1:3]] == [["db", "runs"], ["web", "runs"]]
    assert "http://127.0.0.1:5173/" in output


def test_playwright_passes_inside_and_a_second_command_finds_its_row(browser):
    output = typed("npm test")
    assert "1 passed" in output
    assert output.endswith("From the host\nPlaywright\n")


def test_an_edit_shows_in_the_browser_and_alone_in_the_diff(browser):
    output = typed("keyless diff")
    assert "M index.html" in output
    assert len(output.splitlines()) < 15, output
    assert json.loads(browser.communicate(timeout=120)[0]) == ["From the host", "Playwright"]


def test_commits_go_both_ways(browser):
    typed("git fetch")
    inside = keyless("run", "site", "--", "git", "log", "--format=%H %s").stdout
    assert inside == subprocess.check_output(
        ["git", "-C", Path.home() / "src/site", "log", "--format=%H %s"], text=True
    )
    assert [line[41:] for line in inside.splitlines()] == ["Add a README", "Rename the page", "Begin the guestbook"]


def test_starting_over_sets_it_up_again(browser):
    typed("keyless reset")
    guests = ["run", "site", "--", "curl", "-fsS", "http://localhost:5173/guests"]
    assert eventually(lambda: keyless(*guests).stdout) == "[]"
    assert keyless("run", "site", "--", "cat", "README.md").stdout == "A guestbook.\n"
