"""The simulated jail host goes from the first release to this one. Squid and the proxy are real.

The simulation cannot be undone, so this file runs last. The proxy's own upgrade is in the test for Linux.
"""

import contextlib
import http.client
import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import proxy
from tests.support.deployment import CHECKOUT
from tests.support.freebsd import history, state
from tests.upgrade import story

MODEL_PORT = ("10.213.0.1", 21003)


class JailHost(story.Host):
    """Nothing can enter a simulated jail, so the agent's part is played from outside."""

    name, ready = "hydra", "running"

    def directory(self, name):
        return Path("/usr/local/bastille/jails", name)

    def work(self, name, script):
        workspace, home = self.directory(name) / "workspace", self.directory(name) / "root/home/agent"
        return subprocess.check_output(["/bin/sh", "-ec", script], cwd=workspace, env={"HOME": home}, text=True)

    def chat(self, name):
        address = story.report("status", name)[name]["address"]
        subprocess.run(["ip", "address", "replace", f"{address}/32", "dev", "lo"], check=True)
        route, body = proxy.chat("claude-test", "hello")
        with contextlib.closing(http.client.HTTPConnection(*MODEL_PORT, 60, (address, 0))) as gate:
            gate.request("POST", route, json.dumps(body), {"content-type": "application/json"})
            response = gate.getresponse()
            return response.status, response.read().decode()

    def reviewing(self, name):
        return history.snapshots_shown(f"zroot/bastille/jails/{name}/workspace")


@pytest.fixture(scope="module")
def kernels():
    """The simulated kernel, before the upgrade and after it."""
    return []


@pytest.fixture(scope="module")
def upgrade(released, surroundings, kernels):
    host = JailHost()
    host.site(CHECKOUT, hosts="mini")
    subprocess.run([sys.executable, "-m", "tests.support.freebsd"], cwd=CHECKOUT, check=True)
    host.site(released)
    story.use(host)
    before = story.look(host)
    kernels.append(state.read())
    first_run = host.site(CHECKOUT)
    kernels.append(state.read())
    return story.Upgrade(host, before, story.look(host), first_run, host.site(CHECKOUT))


class TestAJailHost(story.Findings):
    def test_the_jails_keep_running_on_their_datasets(self, upgrade, kernels):
        before, after = kernels
        assert sorted(before["jails"]) == ["edited", "untouched", "worker"]
        assert after["jails"] == before["jails"]
        assert after["datasets"] == before["datasets"]
        assert after["interfaces"] == before["interfaces"]

    def test_the_limit_on_swap_is_lifted_and_the_others_stay(self, upgrade, kernels):
        before, after = (kernel["rctl"] for kernel in kernels)
        assert "jail:worker:swapuse:deny" in before
        assert after == {rule: amount for rule, amount in before.items() if "swapuse" not in rule}
