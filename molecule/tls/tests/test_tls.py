import json
import re
import subprocess
from pathlib import Path

from tests.support.deployment import ANSWER, chat, eventually, inside, playbook
from tests.support.world import INTERNET

TRUSTED = Path("/etc/keyless/gate/proxy-ca.crt")
LAST_RUN = Path("/var/lib/keyless/gate/wanted.json")
testinfra_hosts = ["laptop"]


def test_a_model_call_crosses_tls(host):
    assert ANSWER in chat("claude")[1]
    assert host.run("curl -sf --noproxy '*' http://198.18.0.10:4000/health/liveliness").failed
    assert host.run(
        "curl -sf --noproxy '*' --cacert %s https://198.18.0.10:4000/health/liveliness", str(TRUSTED)
    ).succeeded


def test_the_gate_refuses_a_proxy_that_its_certificate_does_not_vouch_for():
    def trust(certificate, succeeds):
        TRUSTED.write_text(certificate)
        subprocess.run(["pkill", "-KILL", "-u", "keyless-gate", "-x", "squid"], check=True)
        eventually(
            lambda: subprocess.run(["keyless", "run", "claude", "--", "true"], stdin=subprocess.DEVNULL).returncode == 0
        )
        status, body = chat("claude")
        assert (status == 200, "certificate" in body) == (succeeds, not succeeds)

    own = TRUSTED.read_text()
    try:
        trust((INTERNET / "ca.crt").read_text(), succeeds=False)
    finally:
        trust(own, succeeds=True)


def test_a_run_configures_the_gate_again_only_if_its_certificate_is_not_the_proxys():
    def second_pass():
        output = playbook("-i", "molecule/tls/inventory", "site.yml", "--tags", "gate")
        return re.findall(r"Configure and run the gate.*\n(ok|changed):", output)

    own, other = TRUSTED.read_text(), (INTERNET / "ca.crt").read_text()
    TRUSTED.write_text(other)
    assert (second_pass(), TRUSTED.read_text()) == ([], own)
    # As if the proxy had had that one at the last run.
    last_run = json.loads(LAST_RUN.read_text())
    last_run["upstream"]["certificate"] = other
    LAST_RUN.write_text(json.dumps(last_run))
    assert (second_pass(), TRUSTED.read_text()) == (["changed"], own)
    assert ANSWER in chat("claude")[1]


def test_work_and_spend_from_before_the_teardown_are_back(host):
    assert inside("claude", "git log -1 --format=%s && touch index.html") == "Before the teardown\n"
    request = ["curl", "-sf", "--noproxy", "*", "--cacert", TRUSTED, "-H", "@-"]
    header = "Authorization: Bearer " + host.file("/etc/keyless/proxy/master.key").content_string

    def ask(path):
        return json.loads(subprocess.check_output([*request, f"https://198.18.0.10:4000{path}"], input=header.encode()))

    aliases = [key["key_alias"] for key in ask("/key/list?size=100&return_full_object=true")["keys"]]
    assert [alias for alias in aliases if (alias or "").startswith("default/")] == ["default/laptop/claude"]
    assert (
        ask("/key/list?size=100&status=deleted&return_full_object=true&key_alias=default/testhost/claude")["keys"][0][
            "spend"
        ]
        > 0
    )
