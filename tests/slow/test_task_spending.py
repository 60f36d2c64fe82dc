"""Copies' bills and caps: in real agents, in every format, over a killed proxy, a new key and a flooded log."""

import itertools
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import store
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.journal import history, keeper
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.journal.layout import Log
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import billing

from tests.support import billing_provider, proxy
from tests.support.capped_copies import bill, send_as, templates
from tests.support.deployment import PRICE_OF_A_CALL, eventually, key_of, key_record, keyless, site
from tests.support.spending import FORMATS, PROVIDERS, answer, request

AGENTS = {
    "claude-code": ["claude", "--print"],
    "codex": ["codex", "exec", "--skip-git-repo-check", "-"],
    "gemini-cli": ["gemini"],
}
MODELS = ["claude-test", "unpriced-test", *(f"billed-{each}" for each in PROVIDERS)]
DECLARED = [
    *({"name": f"paid-{agent}", "agent": agent, "copies": 2} for agent in AGENTS),
    {"name": "boundless", "agent": "shell", "models": MODELS, "budget": "unlimited", "copies": 9},
]
LONG_JOB = f"[steps {json.dumps([f'echo {number}' for number in range(40)])}]".encode()
# Codex tries any refused call five more times, within some seconds.
MOST_REFUSALS = 6


@pytest.fixture(scope="module")
def copy():
    with templates(*DECLARED) as make:
        yield make


@pytest.fixture(scope="module")
def provider():
    with billing_provider.running() as server:
        yield server


def hello(name, model="claude-test"):
    return answer(send_as(name, *proxy.chat(model, "hello")))


def supervisor(*words):
    subprocess.run(["supervisorctl", "-c", "/etc/keyless/supervisord.conf", *words], check=True)


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_gives_up_at_its_cap_and_at_the_templates_budget(copy, agent):
    def refusals_until_it_ends(name):
        result = keyless("run", name, "--", *AGENTS[agent], stdin=LONG_JOB)
        assert result.returncode != 0
        assert "budget has been exceeded" in (result.stdout + result.stderr).lower()
        assert bill(name).is_out_of_budget
        lines = map(json.loads, keyless("log", name, "--denied", "--json").stdout.splitlines())
        return [each["cause"] for each in lines if each["by"] == "proxy"]

    template = f"paid-{agent}"
    # The stand-in calls no tool of Gemini CLI's, so that one begins with nothing.
    cap, calls = (0, 0) if agent == "gemini-cli" else (0.15, 8)
    capped, plain = copy(template, cap), copy(template)
    causes = refusals_until_it_ends(capped)
    assert (set(causes), len(causes) <= MOST_REFUSALS) == ({"task_budget_spent"}, True), causes
    assert bill(capped).cost == pytest.approx(calls * PRICE_OF_A_CALL)
    assert proxy.call("/key/update", {"key": key_of(template), "max_budget": 2 * cap}).status == 200
    causes = refusals_until_it_ends(plain)
    assert (set(causes), len(causes) <= MOST_REFUSALS) == ({"budget_spent"}, True), causes
    total = bill(capped).cost + bill(plain).cost
    eventually(lambda: key_record(template)["spend"] == pytest.approx(total))


def test_two_copies_bills_add_up_however_their_calls_end(copy, provider):
    def call(name, form, to, ending):
        prompt = f"[account {name}] [pause 0.1] " + {"broken": "[write 1] [break off]", "lost": "[cut call]"}.get(
            ending, ""
        )
        stream = ending in ("streamed", "left", "broken")
        connection = send_as(name, *request(form, f"billed-{to}", prompt, place=None, stream=stream))
        if ending == "left":
            connection.getresponse().close()
            connection.close()
        else:
            answer(connection)

    def bills_after(*endings):
        calls = itertools.product(FORMATS, PROVIDERS, endings, names)
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(lambda each: call(each[-1], *each[:-1]), calls))
        return [bill(name) for name in names]

    names = [copy("boundless", 50), copy("boundless")]
    counts = [each.calls for each in bills_after("whole", "streamed", "left", "lost")]
    assert counts == [len(provider.bills[name]) for name in names]
    bills = bills_after("broken")
    for name, found in zip(names, bills, strict=True):
        # On a very busy machine, LiteLLM can be so late to charge a broken stream that it gets an estimate too.
        assert 0 <= found.calls - len(provider.bills[name]) <= len(FORMATS) * len(PROVIDERS)
        assert found.cost == pytest.approx(sum(provider.bills[name]), rel=0.05)
    eventually(lambda: key_record("boundless")["spend"] == pytest.approx(sum(each.cost for each in bills)))


def test_a_cap_needs_a_price_although_the_key_has_no_budget(copy):
    refusal = hello(copy("boundless", 1), "unpriced-test")
    assert (refusal.status, "no known price" in refusal.text) == (403, True)
    assert hello(copy("boundless"), "unpriced-test").status == 200


def test_a_bill_outlasts_the_details_of_the_log(copy, monkeypatch):
    name = copy("boundless", 0.05)
    assert [hello(name).status for _ in range(4)] == [200, 200, 200, 422]
    before = eventually(lambda: (found := bill(name)).is_out_of_budget and found)
    # As after a flood, when like lines share one.
    monkeypatch.setattr(history, "WHOLE_BYTES_AN_HOUR", 0)
    log = Log(store.DECISIONS, name)
    keeper.rotate(log)
    history.take_in(log, log.rotated()[0][1])
    assert "(3 times)" in (shown := keyless("log", name).stdout) or "(2 times)" in shown
    assert bill(name) == before


def test_a_cap_holds_over_a_killed_proxy_and_a_new_key(copy):
    name, said = copy("boundless", 0.07), []
    assert [hello(name).status for _ in range(2)] == [200, 200]
    assert bill(name).calls == 2
    supervisor("signal", "KILL", "keyless-proxy")
    found = billing.of(name, 0, said.append)
    assert (found.cost, found.calls) == (None, 2)
    assert ["does not answer" in each for each in said] == [True]
    with pytest.raises(KeylessError, match="does not answer"):
        billing.require_caps()
    eventually(lambda: time.sleep(2) or billing.of(name, 0, said.append, settled=False).cost, seconds=300)
    assert hello(name).status == 200
    old = key_of("boundless")
    site(*DECLARED, gate_rotate_keys=["boundless"])
    assert key_of("boundless") != old
    assert [hello(name).status for _ in range(2)] == [200, 422]
    assert bill(name).cost == pytest.approx(4 * PRICE_OF_A_CALL)


def test_a_cap_holds_while_the_database_takes_no_charges(copy, provider):
    name, other = copy("boundless", 0.03), copy("boundless")
    proxy.sql("ALTER TABLE keyless_charges ADD CONSTRAINT as_if_full CHECK (false) NOT VALID")
    try:
        assert [hello(name).status for _ in range(3)] == [200, 200, 422]
        broken = request("messages", "billed-anthropic", "[write 1] [break off]", stream=True)
        answer(send_as(other, *broken))
        assert bill(other).calls == 1
        before = bill(name)
        stored = int(proxy.sql("SELECT count(*) FROM keyless_charges"))
    finally:
        proxy.sql("ALTER TABLE keyless_charges DROP CONSTRAINT as_if_full")
    eventually(lambda: int(proxy.sql("SELECT count(*) FROM keyless_charges")) == stored + 3)
    assert bill(name).cost == before.cost == pytest.approx(2 * PRICE_OF_A_CALL)
