"""Real agents in real jails, under the default limits. Only the model provider is a stand-in.

Each is FreeBSD's package where the repository has one that starts, and otherwise the Linux build.
"""

import json
import os
import re
import shlex
import sys

import pytest

from tests.freebsd.deployment import JAILS, changes
from tests.freebsd.run import background
from tests.support.provider import ANSWER

KEYLESS = "/usr/local/bin/keyless"
# Emulated, Pyodide needs about all the time that an engine gets to start, and on two processors it often crashes.
EMULATED_KEYLESS = """cpuset -l 0 /usr/local/bin/python3 -ISc '
import sys
sys.path.insert(0, "/opt/keyless/lib/current")
from keyless._cli.main import main
from keyless._eval import supervisor
supervisor.START_SECONDS *= 5
sys.exit(main(sys.argv[1:]))'"""
USE_A_TOOL = "[run echo made-by-$(hostname) | tee /workspace/proof]"
WITH_A_TOOL = {
    "klt-claude": ["claude", "-p", USE_A_TOOL],
    "klt-gemini": ["gemini", "-p", USE_A_TOOL],
    "klt-codex": ["codex", "exec", "--skip-git-repo-check", USE_A_TOOL],
}
SANDBOXES = [
    {"name": "klt-claude", "agent": "claude-code", "toolchains": ["node"]},
    {"name": "klt-gemini", "agent": "gemini-cli"},
    {"name": "klt-codex", "agent": "codex"},
    {"name": "klt-deno", "agent": "deno", "toolchains": ["sound", "broken"]},
]
MODEL = {"name": "claude-test", "provider": "anthropic", "api_base": "http://127.0.0.1:9100", "api_key": "for-tests"}


def toolchain(name, native):
    commands = {"freebsd": {"commands": {name: [native]}}, "linux": {"commands": {name: ["$node/node"]}}}
    return {**commands, "checks": {name: ["--version"]}}


TOOLCHAINS = {"sound": toolchain("sound", "/usr/local/bin/bash"), "broken": toolchain("broken", "/usr/bin/false")}


@pytest.fixture(scope="module")
def site(site, tmp_path_factory):
    log = tmp_path_factory.mktemp("provider") / "log"
    site.sandboxes = [{**each, "models": [MODEL["name"]]} for each in SANDBOXES]
    site.models += [{**MODEL, "price": {"input": 10, "output": 100}}]
    site.variables = {"host_bootstrap_linux": True, "sandbox_toolchains": TOOLCHAINS}
    with background(sys.executable, "-m", "tests.support.provider", "--log", log):
        site.play("site.yml", "--skip-tags", "verify", sandbox_eval_engines=["deno", "pyodide"])
        site.open_tunnel()
        yield site
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)


def assert_uses_a_tool(site, name):
    assert f"made-by-{name}" in site.output(name, "rm -f proof; " + shlex.join(WITH_A_TOOL[name]))
    assert site.host.sh(f"cat {JAILS}/{name}/workspace/proof") == f"made-by-{name}"


@pytest.mark.parametrize("name", WITH_A_TOOL)
def test_an_agent_answers_with_a_tool_call(site, name):
    assert_uses_a_tool(site, name)


def test_the_deno_agent_answers(site):
    assert site.output("klt-deno", "deno-agent Say something") == ANSWER


def test_freebsds_repository_gives_every_agent(site):
    """Otherwise the agents would work only for those who turn the Linuxulator on."""
    if "agent_jail_repository" in os.environ.get("KEYLESS_FREEBSD_VARIABLES", ""):
        pytest.skip("the packages come from another repository than FreeBSD's")
    receipts = site.host.run(f"cat {JAILS}/klt-*/root/var/db/keyless-linux.json").stdout
    assert re.findall(r"(?:agent|toolchain) [\w-]+", receipts) == ["toolchain broken"]


def test_a_native_build_comes_first_and_a_linux_build_replaces_one_that_fails(site):
    assert "freebsd" in site.output("klt-deno", "sound --version")
    assert site.output("klt-deno", "broken -p process.platform") == "linux"


def test_verify_probes_the_linuxulator(site):
    rows = json.loads(site.host.sh(f"{KEYLESS} verify klt-deno --json"))["klt-deno"]
    results = {row["check"]: row["result"] for row in rows}
    assert results["the network, from a Linux program"] == results["the host, from a Linux program"] == "pass"


def test_verify_finds_a_linux_programs_way_out(site):
    site.host.sh("pkill -STOP -F /var/run/keyless-watchdog.pid; echo pass quick all | pfctl -a keyless/klt-deno -f -")
    try:
        # verify starts nothing behind an open firewall, so the probe is called without it.
        attempt = json.dumps({"ssh": ["under_linux", "/opt/keyless/config/bin/broken", "connect", "10.213.0.1", 22]})
        probe = "jexec -U agent klt-deno /usr/local/bin/python3 -IS /opt/keyless/config/probe.py"
        opened = json.loads(site.host.sh(probe, attempt))["ssh"]
    finally:
        site.host.sh("service keyless_pf start; pkill -CONT -F /var/run/keyless-watchdog.pid")
    assert (opened["ok"], json.loads(site.host.sh(probe, attempt))["ssh"]["ok"]) == (True, False)


@pytest.mark.parametrize(("engine", "snippet"), [("deno", "return 6 * 7"), ("pyodide", "6 * 7")])
def test_eval(site, engine, snippet):
    is_emulated = "QEMU TCG" in site.host.sh("sysctl -n hw.model")
    keyless = EMULATED_KEYLESS if is_emulated and engine == "pyodide" else KEYLESS
    result = site.host.run(f"{keyless} eval --engine {engine} --timeout 120", snippet)
    assert (result.stdout, result.stderr) == ('{"ok": true, "result": 42}\n', "")


def test_after_a_reboot_nothing_is_left_to_change(site):
    site.reboot()
    assert all(site.host.eventually(f"jls -j {each['name']} jid") for each in SANDBOXES)
    assert changes(site.apply("bootstrap,sandboxes")) == 0
    if site.tunnel:
        # It opened after the gate started, and Squid fails one call before it tries an unreached proxy again.
        site.inside("klt-deno", "deno-agent Say something")
    assert site.output("klt-deno", "deno-agent Say something") == ANSWER


def test_javascript_engines_run_in_2g_and_a_runaway_does_not(site):
    for sandbox in site.sandboxes:
        sandbox["limits"] = {"memory": "2G"}
    site.apply("sandboxes")
    assert_uses_a_tool(site, "klt-claude")
    assert site.output("klt-deno", "deno-agent Say something") == ANSWER
    fetch = "fetch(process.env.KEYLESS_MODEL_URL + `/v1/models`).then((answer) => console.log(answer.status))"
    assert site.output("klt-claude", shlex.join(["node", "-e", fetch])) == "200"
    runaway = "kept = Array.from({length: 12}, () => Buffer.alloc(1 << 28, 1)); setTimeout(() => kept, 60000)"
    assert site.inside("klt-claude", shlex.join(["node", "-e", runaway])).returncode == 137


def test_a_program_that_does_not_start_fails_the_image_and_is_named(site):
    site.sandboxes.append({"name": "klt-broken", "toolchains": ["broken"], "builds": "native"})
    try:
        output = " ".join(site.apply("firewall,gate,sandboxes", fails=True).split())
    finally:
        site.sandboxes.pop()
    assert "The toolchain broken does not start" in output
    assert "`broken --version` failed with status 1" in output
    assert not site.host.succeeds(f"test -e {JAILS}/klt-broken")


def test_the_jvm_runs_in_2g(site):
    if not site.host.succeeds("pkg rquery %n openjdk21 | grep -q ."):
        pytest.skip("this host's package repository has no openjdk21")
    site.sandboxes.append({"name": "klt-java", "toolchains": ["clojure"], "limits": {"memory": "2G"}})
    site.apply("firewall,gate,sandboxes")
    program = "class A { public static void main(String[] a) { System.out.println(new byte[1 << 28].length); } }"
    assert site.output("klt-java", "cat > A.java; java A.java", program) == str(1 << 28)
