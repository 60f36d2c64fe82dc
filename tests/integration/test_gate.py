"""What the gate lets through and what it refuses, seen from inside sandboxes."""

import json
import os
import subprocess
import uuid

import pytest

from tests.support import litellm_keys
from tests.support.deployment import (
    ANSWER,
    GATE_LOGS,
    all_keys,
    attempt,
    chat_request,
    eventually,
    gate_ports,
    inside,
    json_lines,
    key_of,
    lasting_sessions,
    names_looked_up,
    provider_requests,
    running,
)
from tests.support.world import INTERNET

MODEL_URL = "http://127.0.0.1:1080"


@pytest.fixture(scope="module")
def fetch():
    with lasting_sessions() as fetch:
        yield fetch


@pytest.fixture
def chat(fetch):
    return lambda name, *arguments, **fields: fetch(name, *chat_request(*arguments, **fields))


@pytest.mark.parametrize(
    ("name", "allowed", "refused"),
    [
        ("claude", "https://web.test/", "https://unlisted.test/"),
        ("claude", "http://WEB.test./", "http://unlisted.test/"),
        ("claude", "https://a.wild.test/", "https://wild.test/"),
        ("claude", "https://b.wild.test/", "https://notwild.test/"),
        ("claude", "https://web.test/", "https://sub.web.test/"),
        ("claude", "https://other.test:8443/", "https://other.test/"),
        ("claude", "https://web.test/", "https://web.test:8443/"),
        ("claude", "https://web.test/", "https://198.18.0.10/"),
        ("claude", "http://web.test/", "ftp://web.test:80/"),
        ("deno", "https://other.test/", "https://web.test/"),
        ("writer", "https://private.test/", "https://internal.test/"),
        ("writer", "https://10.99.0.2/", "http://private.test/"),
    ],
)
def test_each_sandbox_reaches_its_own_hosts_only(fetch, name, allowed, refused):
    status, body = fetch(name, allowed)
    assert (status, body.startswith("hello from")) == (200, True)
    assert fetch(name, "--proxy", "127.0.0.1:3128", refused)[0] == 403


def test_a_refusal_says_why(fetch):
    assert "unlisted.test:80 is not in this sandbox's `egress` list" in fetch("claude", "http://unlisted.test/")[1]
    assert "resolves to a loopback or private address" in fetch("writer", "http://internal.test/")[1]


def test_no_dns_query_leaves_for_a_refused_name():
    secret = uuid.uuid4().hex
    script = """
        curl -s http://$1.plain.test/ https://$1.tunnel.test/ http://$1.wild.test:81/ http://198.18.0.77/ || true
        curl -s -H "Host: $1.header.test" http://web.test/ $2/v1/models
        curl -s --request-target http://$1.absolute.test/v1/models $2
        getent hosts $1.direct.test || true
        curl -s http://listed-$1.wild.test/
    """
    before = names_looked_up()
    inside("claude", script, secret, MODEL_URL)
    assert names_looked_up() - before - {"web.test"} == {f"listed-{secret}.wild.test"}


def test_a_direct_connection_is_refused(fetch):
    assert subprocess.check_output(["curl", "-s", "--noproxy", "*", "http://198.18.0.10/"]).startswith(b"hello")
    assert attempt("claude", "curl --noproxy '*' http://198.18.0.10/").returncode == 7
    assert attempt("claude", "curl --noproxy '*' http://127.0.0.1:4000/health/liveliness").returncode == 7
    assert fetch("claude", "http://web.test/")[0] == 200


def test_another_sandboxs_ports_are_refused(fetch):
    egress, model = gate_ports("deno")
    assert subprocess.check_output(["curl", "-s", "-x", f"127.0.0.1:{egress}", "http://other.test/"]).startswith(
        b"hello"
    )
    assert attempt("claude", f"curl -x 127.0.0.1:{egress} http://other.test/").returncode == 7
    assert attempt("claude", f"curl http://127.0.0.1:{model}/v1/models").returncode == 7
    assert fetch("claude", "--noproxy", "", "-x", "127.0.0.1:3128", f"http://127.0.0.1:{model}/v1/models")[0] == 403
    assert fetch("claude", f"{MODEL_URL}/v1/models")[0] == 200


def test_only_inference_routes_pass(chat):
    paths = [
        *("/key/list", "/key/info", "/key/generate", "/health", "/spend/logs", "/model/info", "/keyless/guard"),
        *("/anthropic/v1/messages", "/v1/files", "/v1/responses/resp_1", "/squid-internal-mgr/config"),
        *("/v1/models/../../key/list", "/v1/messages/%2e%2e/%2e%2e/key/list", "/v1/models%00/x", "/v1/models%0a/x"),
        *("/v1beta/models/a/../../../key/list:countTokens", "/v1/messages?key=sk-other", "//v1/messages"),
    ]
    script = """
        for path; do for method in GET POST; do
            curl -s --path-as-is -X $method -w '%{http_code}\\n' "$KEYLESS_MODEL_URL$path" | tr -d '\\n'; echo
        done; done
    """
    refusal = "Refused by the keyless gate: only inference routes reach the model proxy.403"
    answers = dict(
        zip(
            [(path, method) for path in paths for method in ("GET", "POST")],
            inside("reader", script, *paths).splitlines(),
        )
    )
    assert len(answers) == 2 * len(paths)
    assert {
        request: text
        for request, text in answers.items()
        if not (text.startswith(refusal[:28]) and text.endswith("403"))
    } == {}
    assert chat("reader")[0] == 200


def test_squids_own_reports_are_out_of_reach(fetch):
    for url in ("http://keyless-gate:21000/squid-internal-mgr/config", "http://web.test/squid-internal-mgr/config"):
        assert fetch("claude", url)[0] == 403
    local = ["curl", "-s", "-o", os.devnull, "-w", "%{http_code}"]
    for report in ("config", "active_requests"):
        assert subprocess.check_output([*local, f"http://127.0.0.1:21000/squid-internal-mgr/{report}"]) != b"200"


def test_an_unlisted_model_is_refused(chat):
    status, body = chat("reader")
    assert (status, ANSWER in body) == (200, True)
    assert chat("reader", model="gpt-test")[0] == 403
    assert chat("builder") == (403, "Refused by the keyless gate: this sandbox's `models` list is empty.\n")


@pytest.mark.parametrize("header", ["Authorization: Bearer", "x-litellm-api-key:", "x-api-key:", "api-key:"])
def test_a_key_that_the_client_sends_counts_for_nothing(fetch, header):
    smuggled = ["-H", f"{header} {litellm_keys.master_key()}"]
    assert fetch("reader", *smuggled, *chat_request(model="gpt-test"))[0] == 403
    assert fetch("reader", *smuggled, *chat_request())[0] == 200


def test_other_hosts_get_the_clients_credentials_and_never_the_key(fetch):
    fetch("claude", "-H", "Authorization: Bearer own-token", "-H", "X-Custom: kept", "http://web.test/with-token")
    fetch("claude", "http://web.test/v1/models")
    with_token, without = (request["headers"] for request in json_lines(INTERNET / "http.log")[-2:])
    assert (with_token["authorization"], with_token["x-custom"]) == ("Bearer own-token", "kept")
    assert "authorization" not in without
    assert key_of("claude") not in (INTERNET / "http.log").read_text()


def test_the_model_route_is_no_way_round_the_host_list(chat):
    before = len(provider_requests())
    status, body = chat("reader", [{"type": "image_url", "image_url": {"url": "https://unlisted.test/a.png"}}])
    assert (status, "remote_media" in body) == (403, True)
    assert len(provider_requests()) == before
    assert chat("reader", "Describe https://unlisted.test/a.png")[0] == 200


def test_a_stream_is_not_buffered(tmp_path):
    release = tmp_path / "release"
    with running("reader", "curl", "-sN", *chat_request(f"[hold {release}]", stream=True)) as curl:
        assert any("before" in line for line in curl.stdout)
        release.touch()
        assert "after" in curl.stdout.read()


@pytest.mark.skipif(not os.environ.get("KEYLESS_TEST_SLOW"), reason="It takes eleven minutes. Set KEYLESS_TEST_SLOW=1.")
def test_a_completion_survives_ten_silent_minutes():
    with running("reader", "curl", "-s", *chat_request("[silent 630]")) as curl:
        assert json.load(curl.stdout)["choices"][0]["message"]["content"] == ANSWER


def test_every_decision_is_logged_for_its_sandbox_without_secrets(fetch, chat):
    marker = uuid.uuid4().hex
    fetch("claude", f"http://user:url-secret@{marker}.wild.test/path-secret?token=query-secret")
    fetch("claude", f"https://{marker}.test/")
    fetch("claude", f"{MODEL_URL}/v1/models?key=query-secret")
    chat("claude")
    log = GATE_LOGS / "sandboxes/claude.log"
    eventually(
        lambda: "decision=allowed method=POST route=/v1/chat/completions status=200" in log.read_text().splitlines()[-1]
    )
    assert f"decision=allowed method=GET host={marker}.wild.test port=80 status=404" in log.read_text()
    assert f"decision=unlisted_host method=CONNECT host={marker}.test port=443 status=403" in log.read_text()
    assert marker not in (GATE_LOGS / "sandboxes/deno.log").read_text()
    everything = "".join(path.read_text() for path in GATE_LOGS.parent.rglob("*.log"))
    assert [
        secret for secret in (*all_keys(), "url-secret", "path-secret", "query-secret") if secret in everything
    ] == []


def test_a_full_log_is_rotated_and_logging_goes_on(fetch):
    log = GATE_LOGS / "sandboxes/codex.log"
    with log.open("a") as file:
        file.write(("filler " * 20 + "\n") * 80_000)
    eventually(lambda: log.with_name("codex.log.1").exists() and log.exists())
    fetch("codex", "http://after-rotation.test/")
    eventually(lambda: "after-rotation.test" in log.read_text())
    assert "filler" not in log.read_text()
    assert not (GATE_LOGS / "sandboxes/claude.log.1").exists()
