"""`keyless log` gives each model call its model, tokens and cost, from the real proxy."""

import json

import pytest

from tests.support.deployment import PRICE_OF_A_CALL, chat_request, keyless, lasting_sessions

SAID = {"model": "claude-test", "max_tokens": 100, "messages": [{"role": "user", "content": "hello"}]}
GEMINI = {"contents": [{"role": "user", "parts": [{"text": "hello"}]}]}
CALLS = [
    ("/v1/chat/completions", SAID),
    ("/v1/chat/completions", {**SAID, "stream": True}),
    ("/v1/messages", {**SAID, "stream": True}),
    ("/v1/responses", {"model": "claude-test", "input": "hello", "stream": True}),
    ("/v1beta/models/claude-test:streamGenerateContent?alt=sse", GEMINI),
    ("/v1beta/models/claude-test:generateContent", GEMINI),
]


def test_each_call_has_its_figures_and_a_refusal_its_model():
    with lasting_sessions() as fetch:
        for route, body in CALLS:
            assert fetch("deno", "--json", json.dumps(body), f"http://127.0.0.1:1080{route}")[0] == 200
        assert fetch("deno", *chat_request(model="no such/model\x1b"))[0] == 403
    result = keyless("log", "deno", "--json", "--since", "5m")
    *calls, refusal = map(json.loads, result.stdout.splitlines()[-len(CALLS) - 1 :])
    figures = [[each[name] for name in ("target", "model", "input_tokens", "output_tokens", "cost")] for each in calls]
    assert figures == [[route, "claude-test", 1000, 100, pytest.approx(PRICE_OF_A_CALL)] for route, _body in CALLS]
    assert (refusal["cause"], refusal["model"], refusal["cost"]) == ("model_not_allowed", "no such/model\x1b", None)
    assert result.stderr == ""
