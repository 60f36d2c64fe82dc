"""Real agents and the daily verbs, through the real gate and proxy."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from tests.support import day
from tests.support.deployment import (
    PRICE_OF_A_CALL,
    eventually,
    inside,
    keyless,
    provider_requests,
    running,
    wait_for_earlier_spend,
)

HOST = day.Host(lambda script: subprocess.run(["sh", "-c", script], input="", capture_output=True, text=True))
USE_A_TOOL = "[run echo made-in-$KEYLESS_SANDBOX | tee $TMPDIR/proof]"
LISTED = ("127.0.0.1", 9022)
PROXY_PYTHON = "/opt/keyless/proxy/releases/*/venv/bin/python"


def status(name):
    return HOST.json("status", name)[name]


@pytest.mark.parametrize("python", ["/usr/bin/python3 -IS", PROXY_PYTHON])
def test_python_is_told_darwin_and_finds_no_proc(python):
    script = "import platform, sys; print(platform.system(), sys.platform, flush=True); open('/proc/self/status')"
    result = HOST.run(f'{python} -c "{script}"')
    assert result.stdout == "Darwin darwin\n"
    assert "FileNotFoundError" in result.stderr


def test_node_is_told_darwin_and_finds_no_proc():
    script = "console.log(process.platform); require('node:fs').readFileSync('/proc/self/net/tcp')"
    result = keyless("run", "site", "--", "node", "-e", script)
    assert (result.stdout, "ENOENT" in result.stderr) == ("darwin\n", True)
    assert [path.name for path in Path("/proc").iterdir()] == ["self"]


@pytest.mark.usefixtures("model_provider")
def test_each_agent_uses_a_tool_and_its_own_key_pays():
    wait_for_earlier_spend()
    spend = {}
    for name, agent in (("site", "claude"), ("day", "gemini")):
        before, spend[name] = len(provider_requests()), status(name)["spend"]["used"]
        result = keyless("run", name, "--", agent, "-p", USE_A_TOOL)
        assert result.returncode == 0, result.stdout + result.stderr
        assert f"made-in-{name}" in result.stdout
        calls = [call for call in provider_requests()[before:] if "count_tokens" not in call["path"]]
        assert {call["headers"]["x-api-key"] for call in calls} == {"provider-secret-anthropic"}
        spend[name] += len(calls) * PRICE_OF_A_CALL
    eventually(lambda: {name: status(name)["spend"]["used"] for name in spend} == pytest.approx(spend))


def test_a_days_work():
    with socket.create_server(LISTED):
        day.walk(HOST, "day", "/Users/me/day", "127.0.0.1:9022")


def test_why_knows_the_macs_paths():
    assert HOST.json("why", "site", "/Users/Shared/docs/guide.txt")["allowed"]
    assert not HOST.json("why", "site", "/Users/Shared/docs/guide.txt", "--write", status=1)["allowed"]
    assert not HOST.json("why", "site", "/Users/me/.ssh/id_ed25519", status=1)["allowed"]


def test_stop_ends_what_runs_until_start():
    with running("day", "sh", "-c", "echo up; exec sleep 600") as session:
        assert session.stdout.readline() == "up\n"
        busy = status("day")
        assert (busy["state"], busy["memory"]["used"] > 0) == ("running", True)
        HOST.keyless("stop", "day")
        assert session.wait(60) == 137
    assert "keyless start day" in HOST.keyless("run", "day", "--", "true", status=125)
    assert status("day")["state"] == "stopped"
    HOST.keyless("start", "day")
    assert "claude-test" in inside("day", 'curl -fsS "$KEYLESS_MODEL_URL/v1/models"')


def test_an_attached_command_outlives_its_caller():
    HOST.keyless("attach", "--detach", "day", "--", "sh", "-c", "echo in-$KEYLESS_SANDBOX; exit 4")
    tmux = ["/opt/homebrew/bin/tmux", "-S", "/var/run/keyless/attach/day.socket", "capture-pane", "-p"]
    eventually(lambda: "Ended with status 4" in subprocess.check_output(tmux, text=True))
    assert "in-day" in subprocess.check_output(tmux, text=True)


@pytest.mark.parametrize(("engine", "snippet"), [("deno", b"return 6 * 7"), ("pyodide", b"6 * 7")])
def test_eval_answers(engine, snippet):
    result = keyless("eval", "--engine", engine, stdin=snippet)
    assert json.loads(result.stdout or "null") == {"ok": True, "result": 42}, result.stderr


def test_eval_stops_a_snippet_that_takes_too_much_memory():
    snippet = b"const held = []; for (let n = 0; n < 64; n++) held.push(new Uint8Array(1 << 23).fill(1)); for (;;);"
    result = keyless("eval", "--engine", "deno", "--memory", "200M", "--timeout", "120", stdin=snippet)
    assert json.loads(result.stdout)["limit"] == "memory"


def test_the_gates_logs_rotate_and_squid_writes_on():
    log = Path("/var/log/keyless/gate/sandboxes/day.log")
    with log.open("a") as file:
        file.write(("filler " * 20 + "\n") * 80_000)
    eventually(lambda: log.with_suffix(".log.1").exists() and log.exists())
    inside("day", "curl -s http://rotated.test/")
    eventually(lambda: "rotated.test" in log.read_text())
