"""The measures that need only Linux. They run in a test host, on real services, with a stand-in for the provider."""

import contextlib
import http.client
import json
import re
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from tests.benchmark.rows import Row, side_by_side
from tests.support.deployment import INVENTORY, changes, gate_ports, key_of, playbook

NODE = "/opt/keyless/runtimes/node/bin/node"
SRT = "/opt/keyless/tools/srt/node_modules/@anthropic-ai/sandbox-runtime/dist/cli.js"
PINGS = 40
STREAMS = 20
CHUNKS = 4


def site(count):
    sandboxes = [{"name": f"s{number}", "agent": "shell", "egress": ["@github", "@npm"]} for number in range(count)]
    return playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"sandboxes": sandboxes})


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def idle_run(count):
    """Seconds, and the number of tasks."""
    site(count)
    outputs = []
    seconds = median(timed(lambda: outputs.append(site(count))) for _round in range(3))
    assert not any(map(changes, outputs))
    return seconds, len(re.findall(r"^TASK ", outputs[0], re.MULTILINE))


def against_ping():
    """A run with one sandbox, and the cost of one more `ping` task without that of starting Ansible."""

    def play(count):
        with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
            tasks = [{"ansible.builtin.ping": {}}] * count
            json.dump([{"hosts": "workstations", "gather_facts": False, "become": True, "tasks": tasks}], file)
            file.flush()
            return timed(lambda: playbook("-i", INVENTORY, file.name))

    return side_by_side(lambda: timed(lambda: site(1)), lambda: (play(PINGS + 1) - play(1)) / PINGS, rounds=3)


def launch():
    ports = dict(zip(("httpProxyPort", "socksProxyPort"), gate_ports("s0")))
    settings = {
        "network": {"allowedDomains": [], "deniedDomains": [], **ports},
        "filesystem": {"denyRead": [], "allowWrite": ["/tmp"], "denyWrite": []},
    }
    Path("/tmp/bare").mkdir(exist_ok=True)
    Path("/tmp/bare/srt.json").write_text(json.dumps(settings))
    quiet = {"input": b"", "capture_output": True, "check": True, "cwd": "/tmp/bare"}
    bare = {"user": "sandbox-s0", "group": "sandbox-s0", "env": {"PATH": "/usr/bin:/bin", "HOME": "/nonexistent"}}
    return side_by_side(
        lambda: timed(lambda: subprocess.run(["keyless", "run", "s0", "--", "true"], **quiet)),
        lambda: timed(lambda: subprocess.run([NODE, SRT, "--settings", "srt.json", "--", "true"], **quiet, **bare)),
        rounds=20,
    )


def join():
    def run(name):
        return timed(lambda: subprocess.run(["keyless", "run", name, "--", "true"], input=b"", check=True))

    subprocess.run(["keyless", "up", "s1"], capture_output=True, check=True)
    try:
        return side_by_side(lambda: run("s1"), lambda: run("s0"), rounds=20)
    finally:
        subprocess.run(["keyless", "down", "s1"], capture_output=True, check=True)


def stream(port, key):
    """Seconds to the first byte of the body. A stream that is dropped or cut short is an error."""
    message = {"role": "user", "content": f"[stream {CHUNKS}]"}
    body = json.dumps({"model": "claude-test", "max_tokens": 100, "stream": True, "messages": [message]})
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        start = time.perf_counter()
        connection.request(
            "POST", "/v1/messages", body, {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        )
        response = connection.getresponse()
        response.read(1)
        seconds = time.perf_counter() - start
        assert (response.status, response.read().count(b"chunk-")) == (200, CHUNKS)
        return seconds


def first_byte():
    def burst(port_of):
        calls = [(port_of(name), key_of(name)) for name in (f"s{number}" for number in range(STREAMS))]
        with ThreadPoolExecutor(STREAMS) as pool:
            return median(pool.map(lambda call: stream(*call), calls))

    return side_by_side(lambda: burst(lambda name: gate_ports(name)[1]), lambda: burst(lambda _name: 4000), rounds=20)


def gate_megabytes():
    return sum(map(int, subprocess.check_output(["ps", "-u", "keyless-gate", "-o", "rss="]).split())) * 1024 / 1e6


def measure():
    (one, tasks_for_one), pings = idle_run(1), against_ping()
    fifty, tasks_for_fifty = idle_run(50)
    tasks = f"{tasks_for_fifty} tasks against {tasks_for_one}"
    yield Row.ratio(
        "`site.yml` with nothing to change, 50 sandboxes against 1",
        fifty,
        one,
        1.5,
        tasks,
        tasks_for_one == tasks_for_fifty,
    )
    yield Row.ratio("That run with 1 sandbox, against one `ping` task", *pings, 25)
    yield Row.ratio("`keyless run NAME -- true` on Linux, against bare srt", *launch(), 1.25)
    yield Row.ratio("That command in a sandbox that is up, against one that is not", *join(), 0.2)
    yield Row.ratio(
        f"First byte through the gate, against LiteLLM directly, {STREAMS} streams at once",
        *first_byte(),
        1.1,
        "none dropped",
    )
    used = gate_megabytes()
    yield Row(
        "Memory of the gate with 50 sandboxes",
        f"{used:.0f} MB",
        "under 100 MB",
        used < 100,
        "resident, after those streams",
    )
