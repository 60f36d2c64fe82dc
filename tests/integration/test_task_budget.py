"""What each copy costs, and its cap, at the real gate and proxy. tests/slow/test_task_spending.py has real agents."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import meters, register
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import billing

from tests.support import billing_provider, proxy
from tests.support.capped_copies import bill, send_as, templates
from tests.support.deployment import (
    PRICE_OF_A_CALL,
    chat_request,
    eventually,
    key_of,
    key_record,
    keyless,
    lasting_sessions,
)
from tests.support.spending import FORMATS, answer, request

TEMPLATE, BUDGET, CAP = "metered", 5, 0.35
MODELS = ["claude-test", "billed-openai", "billed-anthropic", "echo"]


@pytest.fixture(scope="module")
def provider():
    with billing_provider.running() as server:
        yield server


@pytest.fixture(scope="module")
def copies():
    declared = {"name": TEMPLATE, "agent": "shell", "models": MODELS, "budget": {"usd": BUDGET}, "copies": 3}
    with templates(declared) as copy:
        yield SimpleNamespace(capped=copy(TEMPLATE, CAP), plain=copy(TEMPLATE), forger=copy(TEMPLATE, 0.03))


def hello(name, model="claude-test"):
    return answer(send_as(name, *proxy.chat(model, "hello")))


def test_the_collections_proxy_enforces_caps(copies):
    billing.require_caps()
    assert bill(copies.plain).cost == 0


def test_calls_at_once_keep_to_the_cap_and_a_sibling_goes_on(copies, provider):
    def status(name, number):
        prompt = f"[account {name}] [pause 0.1]"
        call = request(FORMATS[number % 4], "billed-openai", prompt, stream=number % 3 == 0)
        reply = answer(send_as(name, *call))
        return reply.status, reply.headers["x-keyless-refusal"]

    with ThreadPoolExecutor(18) as pool:
        capped = pool.map(status, [copies.capped] * 12, range(12))
        plain = pool.map(status, [copies.plain] * 6, range(6))
    paid = provider.bills[copies.capped]
    assert sum(paid) - max(paid) < CAP <= sum(paid)
    assert sorted(capped) == [(200, None)] * len(paid) + [(422, "task_budget_spent")] * (12 - len(paid))
    assert list(plain) == [(200, None)] * 6
    assert hello(copies.capped).status == 422
    for name in (copies.capped, copies.plain):
        found, billed = bill(name), provider.bills[name]
        assert (found.cost, found.calls) == (pytest.approx(sum(billed)), len(billed))
        assert found.is_out_of_budget == (name == copies.capped)


def test_a_free_model_is_counted_and_has_no_cap(copies):
    since = time.time()
    assert hello(copies.capped, "echo").status == 200
    found = eventually(lambda: (found := bill(copies.capped, since)).calls and found)
    assert (found.cost, found.calls, found.output_tokens > 0, found.is_out_of_budget) == (0, 1, True, False)


def test_a_call_that_waits_for_its_cap_holds_up_no_sibling(copies, provider):
    # It might use up the cap, and costs next to nothing.
    first = send_as(copies.forger, *request("chat", "billed-openai", "[after first] [write 1]", place=None))
    assert provider.arrival("first").wait(60)
    # Its ceiling is more than the template's budget.
    second = send_as(copies.forger, *request("chat", "billed-openai", "[after second]", longest=100_000))
    assert not provider.arrival("second").wait(1)
    assert hello(copies.plain).status == 200
    second.close()
    time.sleep(1)
    provider.release("first")
    assert answer(first).status == 200
    assert not provider.arrival("second").is_set()


@pytest.mark.parametrize("stream", [False, True])
def test_a_settled_bill_waits_for_an_abandoned_call(copies, provider, stream):
    since, mark = time.time(), f"left-{stream}"
    prompt = f"[account {mark}] [after {mark}] [pause 0.5]"
    connection = send_as(copies.plain, *request("messages", "billed-anthropic", prompt, stream=stream))
    assert provider.arrival(mark).wait(60)
    connection.close()
    assert bill(copies.plain, since, settled=False).cost == 0
    provider.release(mark)
    assert bill(copies.plain, since).cost == pytest.approx(sum(provider.bills[mark]))
    assert sum(provider.bills[mark]) > 0


def test_a_call_that_fails_is_billed_as_the_key_is(copies, provider):
    since = time.time()
    assert answer(send_as(copies.plain, *request("chat", "billed-openai", "[refuse 400]"))).status == 400
    assert (bill(copies.plain, since).cost, bill(copies.plain, since).calls) == (0, 0)
    prompt = "[account broken] [write 1] [break off]"
    answer(send_as(copies.plain, *request("messages", "billed-anthropic", prompt, stream=True)))
    assert bill(copies.plain, since).cost == pytest.approx(sum(provider.bills["broken"]), rel=0.25)


def test_no_header_or_field_moves_a_cost_or_lifts_a_cap(copies):
    before, theirs = bill(copies.plain), register.load(copies.plain).meter
    headers = [
        f"X-Keyless-Meter: {theirs}",
        f"x-keyless-meter: {theirs} 100 {key_of(TEMPLATE)}",
        f"Authorization: Bearer {key_of(TEMPLATE)}",
        "x-litellm-call-id: 1.000-1",
        "Connection: x-keyless-meter, x-litellm-call-id",
    ]
    words = [word for header in headers for word in ("-H", header)]
    fields = {"user": copies.plain, "metadata": {"session_id": "1.000-1", "trace_id": theirs}}
    since = time.time()
    with lasting_sessions() as fetch, proxy.provider_requests() as seen:
        assert fetch(copies.forger, *chat_request(litellm_call_id="1.000-1"))[0] == 403
        assert [fetch(copies.forger, *words, *chat_request(**fields))[0] for _ in range(3)] == [200, 200, 422]
        assert fetch(copies.forger, "http://127.0.0.1:1080/v1/models")[0] == 200
        assert fetch(copies.forger, f"http://127.0.0.1:1080{meters.ROUTE}")[0] == 403
        assert fetch(copies.forger, "https://other.test/")[0] == 403
    found = eventually(lambda: (found := bill(copies.forger, since)).refused and found)
    assert (found.cost, found.input_tokens, found.output_tokens) == (pytest.approx(2 * PRICE_OF_A_CALL), 2000, 200)
    assert (found.calls, found.is_out_of_budget, found.refused) == (2, True, {"other.test:443": 1})
    assert bill(copies.plain) == before
    assert register.load(copies.forger).meter not in json.dumps(seen)


def test_the_log_of_a_copy_has_only_its_own_calls(copies):
    for name in (copies.capped, copies.forger):
        lines = [json.loads(line) for line in keyless("log", name, "--json").stdout.splitlines()]
        assert sum(each["cost"] or 0 for each in lines) == pytest.approx(bill(name).cost)
        assert "task_budget_spent" in {each["cause"] for each in lines}


def test_litellms_own_records_give_the_same_bill(copies, monkeypatch):
    metered = bill(copies.forger)
    monkeypatch.setattr(meters, "ROUTE", "/keyless/no-such-route")
    assert bill(copies.forger) == metered
    with pytest.raises(billing.KeylessError, match="would not enforce it"):
        billing.require_caps()


def test_the_costs_add_up_to_the_keys_spend_and_its_budget_ends_them_all(copies):
    total = sum(bill(name).cost for name in vars(copies).values())
    eventually(lambda: key_record(TEMPLATE)["spend"] == pytest.approx(total))
    assert not bill(copies.plain).is_out_of_budget
    assert proxy.call("/key/update", {"key": key_of(TEMPLATE), "max_budget": total / 2}).status == 200
    reply = hello(copies.plain)
    assert (reply.status, reply.headers["x-keyless-refusal"]) == (422, "budget_spent")
    eventually(lambda: bill(copies.plain).is_out_of_budget)


def test_a_bill_outlasts_the_key(copies):
    before = bill(copies.plain)
    assert proxy.call("/key/block", {"key": key_of(TEMPLATE)}).status == 200
    assert bill(copies.plain) == before
    assert before.cost > 0
