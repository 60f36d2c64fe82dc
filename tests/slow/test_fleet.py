"""Three sandbox hosts and two proxies that share PostgreSQL and Redis, over real SSH."""

import json
import re
import time

import pytest

from tests.slow import fleet
from tests.slow.fleet import ADDRESS, on
from tests.support.deployment import PRICE_OF_A_CALL, changes, chat_request, eventually

HUB = ADDRESS["hub"]
MODEL = {"provider": "anthropic", "api_base": f"http://{HUB}:9100", "api_key": "provider-secret"}
SSH = "-i /tmp/key -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile=/tmp/known_hosts -o ServerAliveInterval=3"
SANDBOXES = {
    "one": ["alpha", "beta"],
    "two": ["alpha", "beta", {"name": "frugal", "budget": {"usd": 1.5 * PRICE_OF_A_CALL}}, {"name": "slow", "rpm": 2}],
    "three": ["alpha"],
}
WITHOUT_BETA = {host: [each for each in declared if each != "beta"] for host, declared in SANDBOXES.items()}


def site(*words, sandboxes=SANDBOXES, **options):
    everyone = {
        "ansible_user": "deploy",
        "ansible_ssh_common_args": SSH,
        "ansible_python_interpreter": "/usr/bin/python3",
    }
    proxies = {
        "keyless_proxy_listen": "0.0.0.0",
        "keyless_proxy_database_url": f"postgresql://fleet:database-secret@{HUB}/fleet",
        "keyless_proxy_redis_url": f"redis://:redis-secret@{HUB}:6379",
        "keyless_proxy_models": [{"name": "claude-test", **MODEL, "price": {"input": 10, "output": 100}}],
    }
    workstations = {host: {"sandboxes": each} for host, each in sandboxes.items()}
    workstations["one"]["gate_proxy_host"] = workstations["two"]["gate_proxy_host"] = "mini"
    inventory = {
        "all": {"hosts": {host: {"ansible_host": ADDRESS[host]} for host in fleet.HOSTS[1:]}, "vars": everyone},
        "proxy_hosts": {"hosts": {"mini": {}, "three": {}}, "vars": proxies},
        "workstations": {
            "hosts": workstations,
            "vars": {"sandbox_defaults": {"agent": "shell", "models": "claude-test"}},
        },
    }
    output = fleet.play(inventory, *(words or ["site.yml"]), **options)
    assert not re.search("(redis|database|provider)-secret", output)
    return output


@pytest.fixture(scope="module", autouse=True)
def hosts():
    try:
        fleet.start()
        site("site.yml", "-v", "--diff")
        yield
    finally:
        fleet.stop()


_STATUS = ["curl", "-so", "/dev/null", "-w", "%{http_code}"]


def chat(host, name):
    return int(on(host, "keyless", "run", name, "--", *_STATUS, *chat_request()))


def key_of(host, name):
    return json.loads(on(host, "cat", f"/var/lib/keyless/gate/keys/{name}.json"))["key"]


def chat_at(proxy, key):
    request = [*chat_request()[:-1], "https://127.0.0.1:4000/v1/chat/completions"]
    return int(
        on(proxy, *_STATUS, "--cacert", "/etc/keyless/proxy/tls.crt", "-H", f"Authorization: Bearer {key}", *request)
    )


def aliases():
    query = 'SELECT key_alias FROM "LiteLLM_VerificationToken"'
    listing = on("hub", "psql", f"postgresql://fleet:database-secret@{HUB}/fleet", "-Atc", query)
    return {alias.removeprefix("default/") for alias in listing.split()}


def spend(host):
    return json.loads(on(host, "keyless", "status", "alpha", "--json"))["alpha"]["spend"]["used"]


def test_sandboxes_of_one_name_have_their_own_keys_and_spend():
    assert changes(site("site.yml", "--skip-tags=verify")) == 0
    assert [chat(host, "alpha") for host in ("one", "one", "three")] == [200] * 3
    expected = pytest.approx([2 * PRICE_OF_A_CALL, 0, PRICE_OF_A_CALL])
    eventually(lambda: [spend(host) for host in SANDBOXES] == expected)
    on("one", "test", "-e", "/etc/keyless/proxy", succeeds=False)


def test_a_budget_and_a_rate_limit_hold_across_proxies():
    key = key_of("two", "frugal")
    assert [chat_at("mini", key), chat_at("three", key)] == [200, 200]
    # A call's cost is counted just after its answer.
    time.sleep(1)
    assert [chat_at("mini", key), chat_at("three", key)] == [422, 422]
    assert [chat_at(proxy, key_of("two", "slow")) for proxy in ("mini", "three", "mini")] == [200, 200, 429]


def test_limit_revokes_only_that_hosts_keys_and_every_proxy_follows():
    before, key = aliases(), key_of("one", "beta")
    assert chat_at("three", key) == 200
    site("site.yml", "--limit", "one", sandboxes=WITHOUT_BETA)
    assert before - aliases() == {"one/beta"}
    assert chat_at("mini", key) == 401
    eventually(lambda: chat_at("three", key) == 401)
    assert chat("two", "beta") == 200


def test_a_host_that_is_down_keeps_its_keys_and_holds_up_no_other():
    before = aliases()
    declared = {**WITHOUT_BETA, "one": [*SANDBOXES["one"], "gamma"]}
    on("hub", "ip", "link", "set", "to-two", "down")
    try:
        output = site("site.yml", "--skip-tags=proxy", sandboxes=declared, succeeds=False)
        assert re.search(r"^two .* unreachable=1", output, re.MULTILINE)
    finally:
        on("hub", "ip", "link", "set", "to-two", "up")
    assert aliases() == before | {"one/beta", "one/gamma"}
    assert (chat("one", "gamma"), chat("two", "alpha")) == (200, 200)


def test_removing_one_host_leaves_the_others_keys():
    before = aliases()
    assert before >= {"one/alpha", "two/alpha", "three/alpha"}
    site("playbooks/teardown.yml", "--limit", "two")
    assert aliases() == {alias for alias in before if not alias.startswith("two/")}
    assert chat("one", "alpha") == 200
