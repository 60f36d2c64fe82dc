"""The jail roles are killed before each of their changes, on the simulated host. The tests build on one another."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.slow import killer
from tests.support.deployment import CHECKOUT, changes, playbook
from tests.support.freebsd import state

JAILS = Path("/usr/local/bastille/jails")
FIREWALL = "module_utils/_backends/jail/firewall.py"
LIFE_CYCLE = "module_utils/_sandbox/lifecycle.py"
CHECK = """
import json, os, sys

sys.path.insert(0, "/usr/local/lib/simulated")
from freebsd import state

for path in json.load(open("/tmp/precious.json")):
    assert os.path.exists(path), f"{path} is lost"
kernel = state.read()
for name in kernel["jails"]:
    is_image = name.startswith("keyless-image-")
    rules = kernel["pf"]["rules"]
    assert kernel["pf"]["enabled"] and 'anchor "keyless/*" all' in rules[""], f"{name} runs without pf"
    assert (rules.get(f"keyless/{name}") or [""])[-1].startswith("block"), f"{name} runs without its anchor"
    assert is_image or f"jail:{name}:maxproc:deny" in kernel["rctl"], f"{name} runs without limits"
"""
SHELL = {"agent": "shell", "workspace": "/srv/site"}
FIRST = [{"name": name, **SHELL} for name in ("kept", "unlisted", "deleted")]
SECOND = [
    {"name": "kept", **SHELL, "network": "loopback", "limits": {"processes": 50}},
    {"name": "deleted", "state": "absent"},
    {"name": "added", **SHELL},
]


def site(sandboxes, *options, **variables):
    words = ["-i", CHECKOUT / "molecule/freebsd/inventory", "site.yml", "--skip-tags=verify", *options]
    return playbook(*words, variables={"sandboxes": sandboxes, **variables})


@pytest.fixture
def killed(tmp_path):
    def run(sandboxes, precious=()):
        subprocess.run([sys.executable, "-m", "tests.support.freebsd"], cwd=CHECKOUT, check=True)
        Path("/tmp/precious.json").write_text(json.dumps(list(map(str, precious))))
        interpreter, kills = killer.install(tmp_path, "/usr/local/bin/freebsd-python", CHECK)
        site(sandboxes, ansible_python_interpreter=interpreter)
        print(f"It was killed {len(kills())} times.")
        assert [kill for kill in kills() if kill["failed"]] == []
        assert changes(site(sandboxes)) == 0
        return {frame.partition(":")[0] for kill in kills() for frame in kill["step"].split()}

    return run


def test_a_first_run(killed):
    assert killed(FIRST) >= {"module_utils/_backends/gate.py", FIREWALL, LIFE_CYCLE}
    assert set(state.read()["jails"]) == {"kept", "unlisted", "deleted"}
    assert (JAILS / "kept/workspace/index.html").read_text() == "hello\n"


def test_a_run_that_moves_stops_and_deletes(killed):
    precious = [JAILS / name / "workspace/work" for name in ("kept", "unlisted")]
    for path in precious:
        path.touch()
    assert killed(SECOND, precious) >= {FIREWALL, LIFE_CYCLE}
    assert set(state.read()["jails"]) == {"kept", "added"}
    assert not (JAILS / "deleted").exists()


@pytest.mark.parametrize(
    "damage",
    [
        "sed -i 's/devfs_ruleset = .*/devfs_ruleset = 0;/' /usr/local/bastille/jails/added/jail.conf",
        "zfs set quota=none zroot/bastille/jails/added",
        "echo pass quick all | pfctl -a keyless/added -f -",
    ],
    ids=["jail.conf", "quota", "anchor"],
)
def test_a_change_by_hand_is_shown_and_mended(damage):
    subprocess.run(["sh", "-ec", f"PATH=/usr/local/sbin:$PATH; {damage}"], check=True)
    assert changes(site(SECOND, "--check", "--diff")) > 0
    assert changes(site(SECOND)) > 0
    assert changes(site(SECOND, "--check")) == 0
    assert set(state.read()["jails"]) == {"kept", "added"}
