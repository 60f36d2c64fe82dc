"""Budgets in the real LiteLLM, against a provider's bill. tests/slow/test_spending.py has every combination."""

import contextlib
import http.client
import itertools
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import billing_provider
from tests.support.litellm_keys import manage, new_secret, read
from tests.support.proxy import call, eventually, spend, virtual_key
from tests.support.spending import FORMATS, PROVIDERS, Trial, answer, request, send

pytestmark = pytest.mark.proxy_only

TRIALS = [
    Trial("messages", "anthropic", "system", "streamed"),
    Trial("messages", "openai", "messages", "stream left unanswered"),
    Trial("chat", "gemini", "tools", "left unanswered"),
    Trial("responses", "compatible", "images", "whole"),
    Trial("gemini", "anthropic", "answer", "stream left midway"),
    Trial("messages", "anthropic", budget=5, longest=32000, calls=10),
]


@pytest.fixture(scope="module")
def provider():
    with billing_provider.running() as server:
        yield server


@pytest.fixture(scope="module")
def outcomes(provider):
    """They run together, since spend takes seconds to land."""
    with ThreadPoolExecutor(len(TRIALS)) as pool:
        return {trial: pool.submit(trial.run, provider) for trial in TRIALS}


@pytest.mark.parametrize("trial", TRIALS, ids=str)
def test_calls_at_once_keep_to_the_budget_and_all_are_charged(outcomes, trial):
    outcomes[trial].result().check()


def start(provider, key, longest):
    """A call that stays at the provider until it is released by its name, which is also that of its account."""
    name = uuid.uuid4().hex
    return name, send(*request("chat", "billed-openai", f"[account {name}] [after {name}]", longest=longest), key)


def test_only_a_call_that_might_not_fit_waits_and_it_can_be_withdrawn(provider):
    with virtual_key(max_budget=5) as key, virtual_key(max_budget=5) as neighbour:
        running = []
        for caller, longest in ((key, 100), (key, 100), (key, 60000), (neighbour, 100)):
            running.append(start(provider, caller, longest))
            assert provider.arrival(running[-1][0]).wait(60)
        (withdrawn, leaving), waiting = start(provider, key, 100), start(provider, key, 100)
        assert not provider.arrival(waiting[0]).wait(1)
        leaving.close()
        time.sleep(1)
        for name, connection in (*running, waiting):
            provider.release(name)
            assert answer(connection).status == 200
    assert provider.bills[withdrawn] == []


def test_an_answer_that_litellm_cannot_translate_is_charged(provider):
    with virtual_key(max_budget=5) as key:
        assert call(*request("messages", "billed-compatible", "[account lost] [cut call]"), key).status == 500
        assert eventually(lambda: spend(key)) == pytest.approx(sum(provider.bills["lost"]))


def test_a_stream_that_the_provider_breaks_off_is_charged_an_estimate(provider):
    def share_of_the_bill(pair):
        account = uuid.uuid4().hex
        prompt = f"[account {account}] [write 1] [break off]"
        with virtual_key(max_budget=5) as key:
            answer(send(*request(pair[0], f"billed-{pair[1]}", prompt, stream=True), key))
            return eventually(lambda: spend(key)) / sum(provider.bills[account])

    pairs = list(itertools.product(FORMATS, PROVIDERS))
    with ThreadPoolExecutor(len(pairs)) as pool:
        shares = dict(zip(pairs, pool.map(share_of_the_bill, pairs)))
    assert shares == dict.fromkeys(pairs, pytest.approx(1, abs=0.25))


def test_a_call_that_the_provider_refuses_is_free_and_not_called_the_proxys_refusal(provider):
    def cause(form, to, status):
        reply = answer(send(*request(form, f"billed-{to}", f"[refuse {status}]", stream=True), key))
        return reply.headers["x-keyless-refusal"]

    with virtual_key(max_budget=5) as key:
        assert set(itertools.starmap(cause, itertools.product(FORMATS, PROVIDERS, (401, 503)))) == {None}
        assert call(*request("chat", "billed-openai", "[account last]"), key).status == 200
        assert eventually(lambda: spend(key) >= provider.bills["last"][0] * 0.999)
        assert spend(key) == pytest.approx(provider.bills["last"][0])


def test_what_litellm_would_not_charge_for_is_refused(provider):
    path, body = request("gemini", "billed-gemini", "[account free]")
    with virtual_key(max_budget=5) as key:
        assert call(path, {**body, "stream": True}, key).status == 400
        refusal = answer(send(*request("chat", "billed-openai,billed-gemini", "[account free]"), key))
    assert (refusal.status, refusal.headers["x-keyless-refusal"]) == (400, "budget_uncountable")
    assert provider.bills["free"] == []


def test_a_call_that_outlives_its_key_is_charged_to_the_next(provider):
    alias = f"outlived-{uuid.uuid4().hex}"
    options = {"alias": alias, "models": ["billed-openai"], "max_budget": 5, "inherit_spend": True}
    manage(**options, key=(secret := new_secret()))
    name, connection = start(provider, secret, 100)
    assert provider.arrival(name).wait(60)
    manage(alias=alias, state="absent")
    provider.release(name)
    answer(connection)
    assert eventually(lambda: call(f"/key/info?key={secret}").json["info"]["spend"])
    manage(**options, key=new_secret())
    (successor,) = read(prefix=alias)
    manage(alias=alias, state="absent")
    assert successor["spend"] == pytest.approx(sum(provider.bills[name]))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("settings", "more", "status", "reason"),
    [
        ({}, {}, 200, None),
        ({"max_budget": 0}, {}, 422, "budget_spent"),
        ({"rpm_limit": 0}, {}, 429, "rate_limit"),
        ({"blocked": True}, {}, 401, "key_refused"),
        ({"models": ["echo"]}, {}, 403, "model_not_allowed"),
        ({}, {"not_invented_yet": 1}, 403, "guard"),
    ],
)
def test_headers_name_the_model_and_the_reason_for_a_refusal(provider, form, settings, more, status, reason):
    path, body = request(form, "billed-openai", "hello", place=None, stream=True)
    with virtual_key(**settings) as key:
        reply = answer(send(path, body | more, key))
    labels = reply.headers["x-keyless-model"], reply.headers["x-keyless-refusal"]
    assert (reply.status, *labels) == (status, "billed-openai", reason)


@pytest.mark.parametrize(
    ("filler", "pieces", "is_chunked", "status"),
    [
        (b" ", 49, False, 200),
        (b" ", 50, False, 413),
        (b" ", 49, True, 200),
        (b" ", 99, True, 413),
        (b",", 2, False, 413),
    ],
)
def test_the_size_of_a_body(filler, pieces, is_chunked, status):
    body = [b'{"model": "echo", "messages": [{"role": "user", "content": "hello"}]}', *[filler * 10**6] * pieces]
    with virtual_key() as key, contextlib.closing(http.client.HTTPConnection("127.0.0.1", 4000, timeout=60)) as client:
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        client.request("POST", "/v1/chat/completions", body if is_chunked else b"".join(body), headers)
        assert answer(client).status == status
