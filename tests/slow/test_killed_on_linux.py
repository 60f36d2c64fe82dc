"""site.yml is killed before each of its changes, from a fresh host on. The tests build on one another."""

import json
from pathlib import Path

import pytest

from tests.slow import killer
from tests.support.deployment import INVENTORY, WORK, changes, chat, eventually, inside, key_record, keyless, playbook

PROXY, GATE = "module_utils/_proxy/converge.py", "module_utils/_backends/gate.py"
LIFE_CYCLE, KEYS = "module_utils/_sandbox/lifecycle.py", "modules/litellm_key.py"
CHECK = """
import json, os, re, subprocess, sys

for path in json.load(open("/tmp/precious.json")):
    assert os.path.exists(path), f"{path} is lost"
if os.path.exists("/usr/local/bin/keyless") and re.search("_backends/gate.py|_sandbox/lifecycle.py", sys.argv[1]):
    # A sandbox may be unable to start, and the gate may be a step behind. Nothing may be open.
    report = subprocess.run(["keyless", "verify", "kept", "--json"], capture_output=True).stdout or "{}"
    opened = [row for row in json.loads(report).get("kept", []) if row["result"] == "fail"]
    assert [row["check"] for row in opened] in ([], ["the gate's configuration"]), opened
"""
SHELL = {"agent": "shell", "workspace": "/home/operator/site"}
FIRST = [
    {"name": "kept", **SHELL, "egress": ["web.test", "other.test"], "secrets": {"TOKEN": "token-for-tests"}},
    *({"name": name, **SHELL} for name in ("unlisted", "deleted", "moved")),
]
SECOND = [
    {"name": "kept", **SHELL, "egress": "web.test", "limits": {"processes": 200}},
    {"name": "deleted", "state": "absent"},
    {"name": "moved", "agent": "shell"},
    {"name": "added", **SHELL},
]


def site(sandboxes, *options, **variables):
    return playbook("-i", INVENTORY, "site.yml", *options, variables={"sandboxes": sandboxes, **variables})


@pytest.fixture
def killed(tmp_path):
    def run(sandboxes, precious=(), **variables):
        Path("/tmp/precious.json").write_text(json.dumps(list(map(str, precious))))
        interpreter, kills = killer.install(tmp_path, "/usr/bin/python3", CHECK)
        site(sandboxes, "--skip-tags=verify", ansible_python_interpreter=interpreter, **variables)
        print(f"It was killed {len(kills())} times.")
        assert [kill for kill in kills() if kill["failed"]] == []
        assert changes(site(sandboxes)) == 0
        return {frame.partition(":")[0] for kill in kills() for frame in kill["step"].split()}

    return run


def test_a_first_run(killed):
    assert killed(FIRST) >= {PROXY, GATE, KEYS}
    assert chat("kept")[0] == 200
    assert inside("kept", "cat index.html") == "hello\n"


def test_a_run_that_withdraws_deletes_and_rotates(killed):
    for name in ("kept", "unlisted"):
        inside(name, "echo work | tee work ~/work")
    precious = [WORK / name / part / "work" for name in ("kept", "unlisted") for part in ("home", "workspace")]
    before = eventually(lambda: (record := key_record("kept"))["spend"] and record)
    assert killed(SECOND, precious, gate_rotate_keys="kept") >= {GATE, LIFE_CYCLE, KEYS}
    after = key_record("kept")
    assert after["token"] != before["token"]
    assert after["spend"] == pytest.approx(before["spend"])
    assert chat("kept")[0] == 200
    assert (key_record("unlisted"), keyless("run", "unlisted", "--", "true").returncode) == (None, 125)
    assert not (WORK / "deleted").exists()
    assert inside("moved", "ls -A") == ""
    assert "No changes" in keyless("diff", "added").stdout
