"""The page and the metrics of a real deployment. Debian's promtool and node_exporter read the metrics."""

import contextlib
import html
import json
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import prometheus
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import record

from tests.manual.pages import DOCS
from tests.support.deployment import (
    INVENTORY,
    PRICE_OF_A_CALL,
    chat,
    eventually,
    forget_spend,
    inside,
    keyless,
    playbook,
    site,
)
from tests.support.fleet_figures import SCRIPT, TEMPLATE, busy_host

NAME = "watched"
GUIDE = (DOCS / "guides/fleet.md").read_text()
WANTED = Path("/var/lib/keyless/gate/wanted.json")
VERIFIED = Path("/var/lib/keyless/gate/verified")
REFUSALS = "curl -s $(for n in $(seq 30); do echo https://most.test https://n$n.test; done) || true"


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    """A template and its copy have each made a call. The copy has been refused many hosts, and has an opening."""
    forget_spend(NAME)
    site({"name": NAME, "agent": "shell", "copies": 1, "budget": {"usd": 0.1, "per": "100d"}})
    project = tmp_path_factory.mktemp("project")
    (project / "README").write_text("A project.\n")
    try:
        made = keyless("here", "--from", NAME, "--", "sh", "-c", "echo $KEYLESS_SANDBOX", cwd=project)
        assert made.returncode == 0, made.stderr
        name = made.stdout.strip()
        assert [chat(each)[0] for each in (NAME, name)] == [200, 200]
        inside(name, REFUSALS)
        assert keyless("allow", name, "web.test").returncode == 0
        times = {"queued": time.time(), "started": time.time(), "ended": time.time(), "outcome": "done"}
        record.save(record.Task(f"{NAME}-999", NAME, NAME, "shell", f"{SCRIPT}\n{TEMPLATE}", 0, "", **times))
        eventually(lambda: metrics()[f'keyless_budget_spent_dollars{{template="{NAME}"}}'] > PRICE_OF_A_CALL)
        yield name
    finally:
        shutil.rmtree(record.directory(f"{NAME}-999"), ignore_errors=True)
        for each in json.loads(keyless("status", "--json").stdout):
            if each.startswith(f"{NAME}-"):
                keyless("rm", each, "--yes")
        site({"name": NAME, "state": "absent", "discard": True})
    assert list(VERIFIED.glob(f"{NAME}*")) == []


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    """Unpacked and not installed, so that no service starts. Before Debian 13, promtool came with prometheus."""
    top = tmp_path_factory.mktemp("prometheus")
    script = """
        get() { apt-get -qq download prometheus-node-exporter promtool ||
            apt-get -qq download prometheus-node-exporter prometheus; }
        get || { apt-get -qq update; get; }
        for package in *.deb; do dpkg-deb --extract "$package" .; done
    """
    subprocess.run(["sh", "-ec", script], cwd=top, check=True)
    return top / "usr/bin"


def parsed(text):
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


def metrics():
    result = keyless("status", "--prometheus")
    assert result.returncode == 0, result.stderr
    return parsed(result.stdout)


def report(path, *words, **options):
    return playbook("-i", INVENTORY, *words, "playbooks/report.yml", variables={"report_path": str(path)}, **options)


def words_of(source):
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", source.partition("<body>")[2])).split())


def stored_files():
    paths = (path for top in ("/etc/keyless", "/var/lib/keyless/gate") for path in Path(top).rglob("*"))
    return {path: path.lstat().st_mtime_ns for path in paths}


@contextlib.contextmanager
def closed_port():
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def test_the_page_shows_a_host_beside_one_that_is_unreachable(copy, tmp_path):
    assert keyless("verify", NAME).returncode == 0
    page, before = tmp_path / "the {page}.html", stored_files()
    page.write_text("An older one, which everyone can read.")
    with closed_port() as port:
        (tmp_path / "more.ini").write_text(f"[workstations]\ngone ansible_host=127.0.0.1 ansible_port={port}\n")
        output = report(page, "-i", tmp_path / "more.ini", "-v")
    assert "no figures for gone" in output
    assert (page.stat().st_mode & 0o777, stored_files()) == (0o600, before)
    source = page.read_text()
    text = words_of(source)
    assert re.search("gone unreachable [^$]*Connection refused", text)
    assert re.search(rf"{NAME} idle \S+ \S+ 0 (pass|partial) \d+-", text)
    assert re.search(rf"{copy} copy of {NAME} /\S+ idle .*? 60 never", text)
    assert f"{NAME} with 1 copy $0.04 of $0.10 per 100d" in text
    assert f"{SCRIPT} {TEMPLATE}" in text
    assert "<script" not in source
    assert f"most.test:443 30 {copy}" in text
    assert not re.search(rf"keyless-verify.invalid:443 \d+ (\S+ , )*{NAME}\b", text)
    assert f"web.test:443 {copy} in " in text
    # The line rises from nothing with the calls, so they were read from the proxy's records.
    (line,) = re.findall(rf'What {NAME} has spent.*?<path d="([^"]*)" class="spend"', source)
    heights = [float(each) for each in re.findall(r"[ V]([\d.]+)", line)]
    assert heights[0] == 176 > heights[-1]


def test_a_proxy_that_does_not_answer_is_shown_as_such(copy, tmp_path):
    original = WANTED.read_text()
    with closed_port() as port:
        wanted = json.loads(original)
        wanted["upstream"]["port"] = port
        WANTED.write_text(json.dumps(wanted))
        try:
            report(tmp_path / "page.html", "--limit", "testhost")
            found = metrics()
        finally:
            WANTED.write_text(original)
    text = words_of((tmp_path / "page.html").read_text())
    assert "testhost proxy unreachable" in text
    assert f"{NAME} $0.10 per 100d unknown" in text
    assert f"most.test:443 30 {copy}" in text
    assert (found["keyless_proxy_up"], metrics()["keyless_proxy_up"]) == (0, 1)
    assert [name for name in found if name.startswith("keyless_budget_spent")] == []


def test_a_path_that_is_no_plain_file_is_refused(tmp_path):
    assert "Name a plain file" in " ".join(report(tmp_path, succeeds=False).split())


def test_the_guides_cron_line_feeds_node_exporter(copy, programs, tmp_path):
    path, command = re.search(r"^(PATH=.*)\n(?:\* ){5}root (.*)", GUIDE, re.MULTILINE).groups()
    command = command.replace("/var/lib/prometheus/node-exporter", str(tmp_path))
    subprocess.run(["env", "-i", path, "/bin/sh", "-c", command], stdin=subprocess.DEVNULL, check=True)
    with closed_port() as port:
        address = f"127.0.0.1:{port}"
    options = ["--collector.disable-defaults", "--collector.textfile", f"--collector.textfile.directory={tmp_path}"]

    def scrape():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with contextlib.suppress(OSError), direct.open(f"http://{address}/metrics", timeout=10) as reply:
            return parsed(reply.read().decode())

    with subprocess.Popen(
        [programs / "prometheus-node-exporter", f"--web.listen-address={address}", *options]
    ) as server:
        try:
            found = eventually(scrape)
        finally:
            server.kill()
    assert found["node_textfile_scrape_error"] == 0
    assert sum(name.startswith("keyless_") for name in found) == len(parsed((tmp_path / "keyless.prom").read_text()))
    spent = [value for name, value in found.items() if name.startswith("keyless_budget_spent") and NAME in name]
    assert spent == [pytest.approx(2 * PRICE_OF_A_CALL)]
    assert found[f'keyless_tasks{{state="done",template="{NAME}"}}'] == 1
    assert (
        found[f'keyless_opening_expiry_timestamp_seconds{{destination="web.test:443",sandbox="{copy}"}}'] > time.time()
    )
    refusals = [value for name, value in found.items() if name.startswith("keyless_destination_recent_refusals")]
    assert len(refusals) == 11
    assert sum(refusals) >= 60


def test_promtool_finds_no_fault_in_the_metrics_or_the_guides_alerts(copy, programs, tmp_path):
    def check(*words, text=""):
        result = subprocess.run([programs / "promtool", "check", *words], input=text, capture_output=True, text=True)
        return result.returncode, result.stderr

    assert check("metrics", text=keyless("status", "--prometheus").stdout) == (0, "")
    assert check("metrics", text=prometheus.as_text(busy_host()) + "\n") == (0, "")
    assert check("metrics", text='keyless_tasks{state="a"b"} 1\n')[0] != 0
    alerts = re.findall(r"`(.*)` \|$", GUIDE.partition("| Alert on |")[2], re.MULTILINE)
    rules = [{"alert": f"number{number}", "expr": each} for number, each in enumerate(alerts)]
    (tmp_path / "rules.yml").write_text(json.dumps({"groups": [{"name": "guide", "rules": rules}]}))
    assert alerts
    assert check("rules", tmp_path / "rules.yml") == (0, "")


@pytest.mark.parametrize("other", [NAME, "--json"])
def test_the_metrics_are_of_the_whole_host_and_in_one_format(other):
    result = keyless("status", "--prometheus", other)
    assert (result.returncode, result.stdout) == (2, "")
