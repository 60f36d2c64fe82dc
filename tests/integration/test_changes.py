"""What later runs of site.yml do. Each test declares sandboxes of its own beside the usual ones."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support import litellm_keys
from tests.support.deployment import (
    GATE_KEYS,
    PRICE_OF_A_CALL,
    WORK,
    all_keys,
    attempt,
    changes,
    chat,
    chat_request,
    eventually,
    fetch,
    forget_spend,
    inside,
    key_of,
    key_record,
    keyless,
    running,
    site,
    steps,
)
from tests.support.world import HOME, INTERNET, LIVE, SITE, as_operator

KEEP_TUNNELS_OPEN = """
import http.client, ssl, sys
tunnels = {}
for host in sys.argv[1:]:
    tunnels[host] = http.client.HTTPSConnection("127.0.0.1", 3128, context=ssl._create_unverified_context())
    tunnels[host].set_tunnel(host)
    tunnels[host].connect()
while True:
    alive = []
    for host, tunnel in tunnels.items():
        tunnel.auto_open = False
        try:
            tunnel.request("GET", "/")
            tunnel.getresponse().read()
            alive.append(host)
        except (OSError, http.client.HTTPException):
            pass
    print(*alive, flush=True)
    input()
"""
ONLY_THE_GATE = ["--tags", "gate"]


def shell(name, **fields):
    return {"name": name, "agent": "shell", **fields}


@pytest.fixture(scope="module", autouse=True)
def usual_sandboxes_only_afterwards():
    yield
    site()


def test_budgets_and_rate_limits_bite_and_outlast_a_new_key():
    declared = [
        shell("thrifty", budget={"usd": "$0.03", "per": "monthly"}),
        shell("hasty", rpm="2"),
        shell("roaming", provider_features="web_tools"),
        shell("unlimited", models="unpriced-test", budget="unlimited"),
    ]
    forget_spend("thrifty", "roaming")
    site(*declared)
    assert [chat("thrifty", max_tokens=1)[0] for _call in range(2)] == [200, 200]
    status, body = chat("thrifty", max_tokens=1)
    assert (status, json.loads(body)["error"]["type"]) == (422, "budget_exceeded")
    burst = 'for call in 1 2 3 4 5; do curl -so /dev/null -w "%{http_code} " "$@"; done'
    statuses = inside("hasty", burst, *chat_request()).split()
    assert (statuses[:2], "429" in statuses) == (["200", "200"], True)
    assert [keyless("verify", name).returncode for name in ("thrifty", "hasty")] == [0, 0]
    assert [chat(name, web_search_options={})[0] for name in ("reader", "roaming")] == [403, 200]
    assert chat("unlimited", model="unpriced-test")[0] == 200

    old_keys = [key_of("thrifty"), key_of("roaming")]
    (GATE_KEYS / "thrifty.json").unlink()
    # A variable that is left empty in YAML is null.
    output = site(*declared, gate_rotate_keys="roaming", gate_proxy_certificate=None, options=["-vvvv", "--diff"])
    assert [litellm_keys.chat(key, "claude-test") for key in old_keys] == [401, 401]
    assert key_record("thrifty")["spend"] == pytest.approx(2 * PRICE_OF_A_CALL)
    assert key_record("roaming")["spend"] == pytest.approx(PRICE_OF_A_CALL)
    assert [chat(name, max_tokens=1)[0] for name in ("thrifty", "roaming")] == [422, 200]
    ssh_key = (INTERNET / "ssh/id_ed25519").read_text().splitlines()[2]
    assert [secret for secret in (*old_keys, *all_keys(), "forge-token-for-tests", ssh_key) if secret in output] == []

    site(*declared[1:])
    assert not (GATE_KEYS / "thrifty.json").exists()
    site(*declared)
    assert key_record("thrifty")["spend"] == pytest.approx(2 * PRICE_OF_A_CALL)
    assert chat("thrifty", max_tokens=1)[0] == 422


def test_taking_a_host_off_ends_its_tunnels_and_nothing_else(tmp_path):
    hosts = ["web.test", "other.test", "private.test:8443"]
    site(shell("shrinking", egress=[*hosts, "10.99.0.2:8443"]))
    release = tmp_path / "release"
    with (
        running("shrinking", "/usr/bin/python3", "-c", KEEP_TUNNELS_OPEN, *hosts) as own,
        running("claude", "/usr/bin/python3", "-c", KEEP_TUNNELS_OPEN, "web.test") as neighbour,
        running("reader", "curl", "-sN", *chat_request(f"[hold {release}]", stream=True)) as stream,
    ):
        assert [own.stdout.readline().split(), neighbour.stdout.readline().split()] == [hosts, ["web.test"]]
        assert any("before" in line for line in stream.stdout)
        site(shell("shrinking", egress=hosts[1:]))
        for client in (own, neighbour):
            print(file=client.stdin, flush=True)
        assert [own.stdout.readline(), neighbour.stdout.readline()] == ["other.test\n", "web.test\n"]
        release.touch()
        assert "after" in stream.stdout.read()
    assert [fetch("shrinking", f"https://{host}/")[0] for host in hosts] == [403, 200, 403]


def test_work_is_never_lost_by_omission():
    worker, idler, resting = (shell(name, workspace=str(SITE)) for name in ("worker", "idler", "resting"))
    site(worker, idler, resting)
    inside("worker", "echo precious > work.txt")
    inside("idler", "git status")
    keys = {name: key_of(name) for name in ("worker", "resting")}
    assert litellm_keys.chat(keys["worker"], "claude-test") == 200

    with running("worker", "sh", "-c", "echo ready; sleep 600") as session:
        assert session.stdout.readline() == "ready\n"
        declared = [idler, {**resting, "state": "stopped"}]
        predicted = site(*declared, options=["--check", "--diff"])
        assert (session.poll(), "worker: stop, and remove its settings" in predicted) == (None, True)
        assert changes(site(*declared)) > 0
        assert session.wait(60) == 137
    assert (key_record("worker"), key_record("resting")["blocked"]) == (None, True)
    assert [litellm_keys.chat(key, "claude-test") for key in keys.values()] == [401, 401]
    assert [attempt(name, "true").returncode for name in ("worker", "resting", "idler")] == [125, 125, 0]
    assert (WORK / "worker/workspace/work.txt").read_text() == "precious\n"
    listed = json.loads(keyless("status", "--json").stdout)
    assert [listed[name]["state"] for name in ("worker", "resting", "idler")] == ["kept", "stopped", "idle"]
    assert (listed["worker"].keys(), listed["worker"]["disk"]["used"] > 0) == (listed["idler"].keys(), True)

    output = site({**worker, "state": "absent"}, {**idler, "state": "absent"}, resting, succeeds=False)
    assert "sandbox 'worker', state: there are changes in its workspace" in output
    assert [(WORK / name).exists() for name in ("worker", "idler")] == [True, False]
    assert "worker is not set up, and its files are kept" in keyless("status", "worker").stdout
    assert keyless("status", "idler").returncode == 125
    assert chat("resting")[0] == 200

    as_operator("touch", SITE / "added-later")
    try:
        site(worker)
    finally:
        (SITE / "added-later").unlink()
    assert inside("worker", "cat work.txt; ls added-later 2>/dev/null || true") == "precious\n"
    assert chat("worker")[0] == 200

    site({**worker, "state": "absent", "discard": "yes"}, {**resting, "state": "absent"})
    assert not (WORK / "worker").exists()
    assert "sandbox-worker" not in Path("/etc/passwd").read_text()
    assert (SITE / "index.html").exists()


def test_a_dry_run_lists_the_steps_that_a_run_then_takes():
    site(shell("leaving"), shell("doomed"), shell("moving", workspace=str(SITE)), shell("edited"))
    after = [shell("doomed", state="absent"), shell("moving"), shell("edited", env={"A": "b"}), shell("arriving")]
    predicted = steps(site(*after, options=["-v", "--check"]))
    assert {"doomed: delete", "moving: make workspace", "arriving: create"} < set(predicted)
    assert steps(site(*after, options=["-v"])) == predicted


def test_a_bad_source_stops_only_its_own_sandbox():
    as_operator("ln", "-s", HOME / ".ssh", LIVE / "planted")
    try:
        output = site(
            shell("missing", workspace="/srv/nowhere"),
            shell("greedy", workspace={"src": str(HOME), "mode": "ro"}),
            shell("nosy", mounts={"src": "/etc/keyless/gate", "dest": "/mnt/gate"}),
            shell("misled", mounts={"src": f"{LIVE}/planted", "dest": "/mnt/docs"}),
            shell("rooted", workspace={"src": "/srv", "mode": "rw"}),
            shell("sound", workspace=str(SITE)),
            succeeds=False,
        )
    finally:
        (LIVE / "planted").unlink()
    for cause in (
        "does not exist",
        "a whole home directory",
        "collection's own files",
        "through a link",
        "belongs to root",
    ):
        assert cause in output
    assert [attempt(name, "true").returncode for name in ("greedy", "sound")] == [125, 0]


def test_access_is_withdrawn_although_the_proxy_is_out_of_reach():
    site(shell("talker", egress="web.test"), shell("runner"))
    assert fetch("talker", "http://web.test/")[0] == 200
    with running("runner", "sh", "-c", "echo ready; sleep 600") as session:
        assert session.stdout.readline() == "ready\n"
        # Nothing listens on that port.
        output = site(shell("talker"), shell("runner", state="stopped"), keyless_proxy_port=4001, succeeds=False)
        assert "4001" in output
        assert session.wait(60) == 137
    assert (fetch("talker", "http://web.test/")[0], attempt("runner", "true").returncode) == (403, 125)


def test_a_workspace_can_come_from_a_git_url_that_the_sandbox_cannot_reach():
    # The clone is made on the host, whose resolver knows no test name.
    ssh_key = (INTERNET / "ssh/id_ed25519").read_text()
    site(
        shell("over-https", workspace="https://198.18.0.10/project.git", env={"GIT_SSL_CAINFO": f"{INTERNET}/ca.crt"}),
        shell("over-ssh", workspace=f"git@198.18.0.10:{INTERNET}/git/project.git", secrets={"GIT_SSH_KEY": ssh_key}),
    )
    for name in ("over-https", "over-ssh"):
        assert inside(name, "ls package.json; test -s .npmrc; git status --short") == "package.json\n"
    assert attempt("over-ssh", "git fetch").returncode != 0
    assert subprocess.run(["grep", "-rF", ssh_key.splitlines()[2], WORK], check=False).returncode == 1


def test_an_existing_litellm_works_with_a_warning_if_it_lacks_the_hook():
    existing = {"gate_proxy_master_key": litellm_keys.master_key()}
    with litellm_keys.relay(lambda _method, path: 404 if path == "/keyless/guard" else None) as (url, seen):
        output = site(gate_proxy_url=url, **existing, options=["-vvv"])
        assert "lacks the keyless request hook" in output
        assert litellm_keys.master_key() not in output
        assert chat("reader")[0] == 200
        assert ("POST", "/v1/chat/completions") in seen
    output = site(gate_proxy_url="http://localhost:4000/", **existing, options=ONLY_THE_GATE)
    assert "WARNING]: This LiteLLM" not in output
    assert chat("reader")[0] == 200


def test_a_gate_that_was_edited_or_killed_is_mended():
    site()
    config = Path("/etc/keyless/gate/squid.conf")
    original = config.read_text()
    config.write_text("this is no directive\n")
    subprocess.run(["pkill", "-KILL", "-u", "keyless-gate", "-x", "squid"], check=True)
    eventually(lambda: "The gate is not running" in attempt("reader", "true").stderr)
    assert changes(site()) == 1
    assert (config.read_text(), chat("reader")[0]) == (original, 200)
    assert changes(site(options=ONLY_THE_GATE)) == 0
