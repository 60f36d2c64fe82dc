"""Looking up what calls cost. tests/integration/test_log_of_calls.py asks the real LiteLLM."""

import time
from urllib.parse import parse_qsl

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import decisions
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.charges import Charges

from tests.support.gate_logs import call, line


def row(decision, cost=0.5):
    return {
        "litellm_call_id": decision.call,
        "model_group": "m",
        "prompt_tokens": 9,
        "completion_tokens": 1,
        "spend": cost,
    }


def test_calls_are_looked_up_by_the_page_and_nothing_else_is():
    calls, asked = [decisions.parse(call(200, number=n)) for n in range(250)], []

    def ask(path):
        asked.append(query := dict(parse_qsl(path.partition("?")[2])))
        page, size = int(query["page"]), int(query["page_size"])
        return {"data": [row(each, n) for n, each in enumerate(calls)][(page - 1) * size : page * size]}

    charges = Charges(ask, pytest.fail)
    others = [line("a.test", "allowed"), call(422), call(502), call(200).replace("messages", "messages/count_tokens")]
    assert ([charges.of(each) for each in decisions.parsed(others)], asked) == ([None] * 4, [])
    assert ([charges.of(each).cost for each in calls], len(asked)) == (list(range(250)), 3)
    assert (charges.of(decisions.parse(call(200, number=999))), len(asked)) == (None, 3)


def test_a_call_that_has_just_ended_is_waited_for():
    fresh = decisions.parse(call(200, at=time.time()))
    answers = iter([[], [], [row(fresh)]])
    assert Charges(lambda _path: {"data": next(answers)}, pytest.fail).of(fresh).cost == 0.5


@pytest.mark.parametrize("cost", [0.5, 0])
def test_a_failed_call_has_figures_only_if_it_was_charged(cost):
    failed = decisions.parse(call(500))
    charge = Charges(lambda _path: {"data": [{**row(failed, cost), "status": "failure"}]}, pytest.fail).of(failed)
    assert charge == (("m", 9, 1, 0.5) if cost else None)


def down(_path):
    raise KeylessError("It does not answer.")


@pytest.mark.parametrize("ask", [down, lambda _path: {"data": [{"spend": 1}]}], ids=["down", "another version"])
def test_a_proxy_that_cannot_tell_is_named_once(ask):
    said = []
    charges = Charges(ask, said.append)
    assert [charges.of(decisions.parse(call(200, number=n))) for n in range(3)] == [None] * 3
    assert [each.partition(".")[0] for each in said] == ["Tokens and cost are unknown"]
