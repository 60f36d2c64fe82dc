import asyncio
import json
import math
import re

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import squid_config
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.models import GUARD_VERSION
from hypothesis import given, settings
from hypothesis import strategies as st

from roles.keyless_proxy.files.litellm import keyless_costs as costs
from roles.keyless_proxy.files.litellm import keyless_guard, keyless_http
from roles.keyless_proxy.files.litellm import keyless_line as line
from roles.keyless_proxy.files.litellm.keyless_costs import Demand

CHAT, MESSAGES, GEMINI = "/v1/chat/completions", "/v1/messages", "/v1beta/models/m:generateContent"
MODEL = {
    "input_cost_per_token": 1,
    "cache_creation_input_token_cost": 2,
    "input_cost_per_token_above_200k_tokens": 3,
    "cache_creation_input_token_cost_above_1hr": 4,
    "cache_read_input_token_cost": 0.1,
    "output_cost_per_token": 10,
    "output_cost_per_token_priority": 20,
    "output_cost_per_reasoning_token": None,
    "max_input_tokens": 500_000,
    "max_output_tokens": 1000,
}


def demand(body, path=CHAT, features=()):
    return costs.demand(body, 100, costs.limit_names(path), features)


@pytest.mark.parametrize(
    ("path", "body", "tokens"),
    [
        (CHAT, {"max_tokens": 5, "max_completion_tokens": 7}, 7),
        (MESSAGES, {"max_tokens": 5}, 5),
        ("/v1/responses", {"max_output_tokens": 5}, 5),
        (GEMINI, {"generationConfig": {"maxOutputTokens": 5}}, 5),
        (CHAT, {}, None),
        (CHAT, {"max_output_tokens": 5}, None),
        (CHAT, {"max_tokens": 5, "max_completion_tokens": "9000"}, None),
        (CHAT, {"max_tokens": -1}, None),
        (CHAT, {"max_tokens": 10**400}, None),
        (GEMINI, {"max_tokens": 5}, None),
        (GEMINI, {"generationConfig": {"maxOutputTokens": 5}, "config": {}}, None),
        ("/v1/responses/compact", {"max_output_tokens": 5}, None),
    ],
)
def test_only_a_limit_that_will_reach_the_provider_counts(path, body, tokens):
    assert demand(body, path).answer_tokens == tokens


@pytest.mark.parametrize(
    ("part", "added"),
    [
        ({"type": "text", "text": 'data:application/pdf {"$ref": 1}'}, 0),
        ({"type": "image", "source": {}}, costs.IMAGE_TOKENS),
        ({"type": "image_url", "image_url": {"url": "data:image/png;base64,"}}, costs.IMAGE_TOKENS),
        ({"inlineData": {"mimeType": "image/png"}}, costs.IMAGE_TOKENS),
        ({"inlineData": {"mimeType": "application/pdf"}}, None),
        ({"type": "image_url", "image_url": {"url": "data:application/pdf;base64,"}}, None),
        ({"type": "tool_result", "content": [{"type": "document"}]}, None),
        ({"$ref": "#/$defs/long"}, None),
    ],
)
def test_what_is_dearer_than_its_size(part, added):
    plain = 100 + costs.ADDED_TOKENS
    assert demand({"messages": [{"content": [part]}]}).prompt_tokens == (None if added is None else plain + added)


def test_a_provider_feature_can_bring_in_anything():
    assert demand({"max_tokens": 5}, features=["remote_media"])[:2] == (None, 5)
    assert demand({"max_tokens": 5}, features=["client_credentials"])[:2] == (None, None)


def test_thinking_several_answers_and_dearer_service_are_noticed():
    body = {"max_tokens": 5, "n": 3, "thinking": {"budget_tokens": 9}, "service_tier": "priority"}
    assert demand(body)[1:] == (5, 9, 3, True)


@pytest.mark.parametrize(
    ("asked", "dollars"),
    [
        (Demand(100, 50), 100 * 2 + 50 * 10),
        (Demand(100, None), 100 * 2 + 1000 * 10),
        (Demand(100, 50, thinking_tokens=7, answers=2), 2 * (100 * 2 + 57 * 10)),
        (Demand(100, 50, is_premium=True), 100 * 4 + 50 * 20),
        (Demand(None, 50), 500_000 * 3 + 50 * 10),
        (Demand(40_000_000, 50), costs.WINDOW_TOKENS * 3 + 50 * 10),
    ],
)
def test_a_ceiling_takes_the_dearest_price_that_can_apply(asked, dollars):
    assert costs.ceiling(asked, MODEL) == dollars


def test_a_call_with_no_price_for_its_tokens_has_no_ceiling():
    assert costs.ceiling(Demand(1, 1), {"input_cost_per_request": 1}) == math.inf


@pytest.mark.parametrize(
    "answer",
    [
        {"usage": {"input_tokens": 60, "cache_read_input_tokens": 40, "output_tokens": 7}},
        {"usage": {"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 40}, "completion_tokens": 7}},
        {"usageMetadata": {"promptTokenCount": 100, "cachedContentTokenCount": 40, "thoughtsTokenCount": 7}},
    ],
)
def test_an_answer_that_was_lost_costs_what_it_reports(answer):
    assert costs.cost(costs.reported_usage(json.dumps(answer)), MODEL) == 60 + 4 + 70


@pytest.mark.parametrize("answer", [None, "Bad gateway", "[]", '{"error": {"message": "usage"}}'])
def test_an_error_costs_nothing(answer):
    assert costs.reported_usage(answer) is None


async def spend_together(calls, limit):
    """Each call is a ceiling, the share of it that the call costs, and how many turns of the loop it takes."""
    lines, bills, charges, busiest = line.Lines(lambda: None), [], [], 0

    async def money_left():
        left = limit - sum(charges)
        await asyncio.sleep(0)
        if left <= 0:
            raise OverflowError
        return left

    async def make(ceiling, share, turns):
        nonlocal busiest
        call = line.Call(())
        try:
            await line.take_turn(lines, call, "key", ceiling, money_left)
        except OverflowError:
            return
        finally:
            call.answered.set()
        bills.append(ceiling * share)
        busiest = max(busiest, len(bills) - len(charges))
        for _turn in range(turns):
            await asyncio.sleep(0)
        charges.append(ceiling * share)
        call.charged.set()

    await asyncio.gather(*(make(*each) for each in calls))
    return bills, busiest


CALLS = st.lists(st.tuples(st.integers(1, 40), st.sampled_from([0.25, 0.5, 1]), st.integers(0, 9)), min_size=1)


@settings(deadline=None, max_examples=50)
@given(CALLS, st.integers(1, 100))
def test_only_the_last_call_passes_the_budget_and_none_is_refused_before(calls, limit):
    bills, _busiest = asyncio.run(spend_together(calls, limit))
    assert sum(bills) - max(bills) < limit
    assert len(bills) == len(calls) or sum(bills) >= limit


def test_calls_that_fit_together_run_together():
    assert asyncio.run(spend_together([(1, 1, 9)] * 30, 30))[1] == 30


def test_the_order_in_redis_decides_and_a_running_call_counts_although_redis_has_forgotten_it(monkeypatch):
    async def turns():
        lines, first, second = line.Lines(lambda: None), line.Call(()), line.Call(())
        ahead = {first.id: b"9", second.id: b"0"}
        lines._ask_redis = lambda _script, _key, call, *_rest: asyncio.sleep(0, ahead.get(call, b"0"))
        calls = (first, second, line.Call(()))
        return [await line.take_turn(lines, call, "key", 9, lambda: asyncio.sleep(0, 5)) for call in calls]

    monkeypatch.setattr(line, "WAIT_SECONDS", 0)
    assert asyncio.run(turns()) == [False, True, False]


def test_a_call_stops_waiting_in_the_end(monkeypatch):
    async def turns():
        lines = line.Lines(lambda: None)
        return [await line.take_turn(lines, line.Call(()), "key", 9, lambda: asyncio.sleep(0, 5)) for _ in "ab"]

    monkeypatch.setattr(line, "WAIT_SECONDS", 0)
    assert asyncio.run(turns()) == [True, False]


@pytest.mark.parametrize(
    ("item", "count", "is_refused"),
    [
        ({"role": "user", "content": "w"}, 66_000, False),
        ({"role": "user", "content": "w"}, 67_000, True),
        ("", 900_000, True),
        ('{"a": [1, 2]}, \\' * 100_000 + "\\", 3, False),
    ],
    ids=["some messages", "too many", "strings", "text that looks like JSON"],
)
def test_values_count_and_punctuation_in_text_does_not(item, count, is_refused):
    assert keyless_http.has_too_many_values(json.dumps({"messages": [item] * count}).encode()) == is_refused


def test_a_keys_calls_take_only_so_much_of_the_proxys_memory_together(monkeypatch):
    def read(key):
        return bodies.read({b"authorization": key}, lambda: asyncio.sleep(0, {"body": b"x" * 60}))

    async def calls():
        async with read(b"one"), read(b"neighbour"):
            with pytest.raises(keyless_http.Refusal, match="503"):
                await read(b"one").__aenter__()
        async with read(b"one") as messages:
            assert len(messages) == 1

    monkeypatch.setattr(keyless_http, "MOST_BYTES_OF_A_KEY", 100)
    bodies = keyless_http.Bodies()
    asyncio.run(calls())


def test_an_estimate_takes_media_for_what_it_is():
    image = {"url": "data:image/png;base64," + "QUJD" * 100_000}
    assert costs.estimated_usage({"input": ["word " * 800, image]})["prompt_tokens"] == 1001 + 1500


def test_the_gate_and_the_modules_agree_with_the_hooks():
    limit = keyless_http.TOO_LARGE_BYTES
    lengths = (0, limit // 10, limit - 1, limit, limit * 2, limit * 200)
    assert [size for size in lengths if re.search(squid_config._FIFTY_MB_OR_MORE, str(size))] == list(lengths[3:])
    assert GUARD_VERSION == keyless_guard.VERSION
