"""The converged simulated Mac, as its tests use it."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

from tests.support.sbpl import Profile

CHECKOUT = Path(__file__).parents[3]
KEYLESS = "/usr/local/bin/keyless"
CONFIG, WORK = Path("/private/etc/keyless/sandboxes"), Path("/private/var/lib/keyless/sandboxes")
LIVE = '/Users/me/live "1" (é)'
NODE = "/opt/keyless/runtimes/node/bin/node"
SRT = "/opt/keyless/tools/srt/node_modules/@anthropic-ai/sandbox-runtime"
TRUST_SERVICE = "com.apple.trustd.agent"
WITHDRAWN = '{"granted": false}'
SETTINGS = Path("/Users/me/.claude/settings.json")


def keyless(*words, stdin="", **options):
    return subprocess.run(
        [KEYLESS, *words], input=stdin, capture_output=True, text=True, timeout=300, check=False, **options
    )


def inside(name, script, **options):
    result = keyless("run", name, "--", "/bin/sh", "-ec", script, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def play(playbook, *words):
    command = ["ansible-playbook", "-i", "molecule/macos/inventory/hosts.yml", f"playbooks/{playbook}.yml", *words]
    result = subprocess.run(
        command, cwd=CHECKOUT, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def verdicts(*words):
    result = keyless("verify", *words, "--json", env={**os.environ, "SUDO_UID": "501"})
    report = json.loads(result.stdout)
    return result.returncode, {(name, row["check"]): row["result"] for name, rows in report.items() for row in rows}


def gate_ports(name):
    return json.loads((CONFIG / name / "launch.json").read_text())["mac"]["gate_ports"]


def profile(name):
    return Profile((CONFIG / name / "profile.sb").read_text())


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", pid], capture_output=True, text=True, check=False).stdout
    return state[:1] not in ("", "Z")


@contextlib.contextmanager
def session(name):
    """A session that waits, and the process number of a daemon that it started."""
    script = "setsid sleep 600 & echo $!; exec sleep 600"
    words = [KEYLESS, "run", name, "--", "/bin/sh", "-c", script]
    with subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()
