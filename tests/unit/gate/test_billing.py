"""A copy's bill, from logs on disk and a scripted proxy. tests/integration/test_task_budget.py has the real ones."""

import json
import time
from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files, http
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import decisions, register, spend, store, wanted
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.journal import history, keeper
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.journal.layout import Log
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks import billing
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks.record import Bill

from tests.support.gate_logs import call, line

NAME, NOW = "alpha-1", int(time.time()) // 3600 * 3600 - 1800
SPENT, CAPPED = "budget_spent", "task_budget_spent"


def reading(calls, pending=0):
    return 200, {
        "cost": calls / 2,
        "input_tokens": 9 * calls,
        "output_tokens": calls,
        "calls": calls,
        "pending": pending,
    }


@pytest.fixture
def host(tmp_path, monkeypatch):
    """The proxy gives `answers` in turn, and the last one again and again."""
    for owner, name in ((store, "DECISIONS"), (store, "FIREWALL_LOGS"), (store, "STATE"), (register, "DIRECTORY")):
        (tmp_path / name).mkdir()
        monkeypatch.setattr(owner, name, tmp_path / name)
    gate = SimpleNamespace(upstream=SimpleNamespace(address="proxy.test", port=4000), key_holder=register.template_of)
    found = SimpleNamespace(answers=[reading(0)], asked=[], said=[], gate=gate, log=Log(store.DECISIONS, NAME))

    def ask(_upstream, key, path, **_limits):
        found.asked.append((key, path))
        answer = found.answers.pop(0) if len(found.answers) > 1 else found.answers[0]
        if answer is None:
            raise spend.Unreachable("The proxy does not answer.")
        return http.Reply(answer[0], None, json.dumps(answer[1]).encode())

    def bill(*lines, since=0, settled=True):
        with found.log.current.open("a") as log:
            log.writelines(lines)
        return billing.of(NAME, since, found.said.append, settled)

    monkeypatch.setattr(files.Entry, "ids", lambda _entry: (-1, -1))
    monkeypatch.setattr(spend, "ask", ask)
    monkeypatch.setattr(wanted, "load", lambda: gate)
    monkeypatch.setattr(store, "load_key", lambda name: f"sk-{name}")
    monkeypatch.setattr(billing, "_POLL_SECONDS", 0)
    register.save(register.Copy(NAME, "alpha"))
    found.bill = bill
    return found


def test_money_comes_from_the_meter_and_refusals_from_the_logs(host):
    host.answers = [reading(2)]
    blocked = decisions.Decision(NOW, "firewall", False, "blocked", "TCP", "192.0.2.1:22")
    Log(store.FIREWALL_LOGS, NAME).current.write_bytes(decisions.firewall_line(blocked))
    decisions.note_probe_run(NAME, decisions.ProbeRun(NOW, NOW, ["probe.test:443"]))
    hosts = [line(name, at=NOW) for name in ("a.test", "a.test", "probe.test")]
    others = [line("early.test", at=NOW - 1), line("open.test", "allowed", NOW), line("b.test", "stopped", NOW)]
    found = host.bill(*others, *hosts, call(200, at=NOW + 1), call(200, at=NOW + 2), since=NOW + 0.5)
    assert found == Bill(1.0, 18, 2, 2, False, {"a.test:443": 2, "192.0.2.1:22": 1})
    assert (host.asked, host.said) == ([(register.load(NAME).meter, f"/keyless/meter?since={NOW}.500")], [])


@pytest.mark.parametrize(
    ("lines", "is_out"),
    [
        ([], False),
        ([call(200), call(422, "m", SPENT, at=61)], True),
        ([call(200), call(422, "m", CAPPED, at=61)], True),
        ([call(422)], True),
        ([call(422, "m", SPENT), call(200, at=61)], False),
        ([call(422, "m")], False),
        ([call(429, "m", "rate_limit")], False),
        ([call(503, "m", "budget_reserved")], False),
        ([call(422, "m", CAPPED), call(0, at=61), line("a.test", at=62)], True),
        ([call(422, "m", CAPPED), call(200, at=61).replace("messages", "messages/count_tokens")], True),
        ([call(422, "m", CAPPED), call(200, at=61).replace("POST route=/v1/messages", "GET route=/v1/models")], True),
        ([call(422, "m", CAPPED), call(200, at=61).replace("call=61.", "call=59.")], True),
    ],
)
def test_the_last_call_to_begin_tells_whether_money_ran_out(host, lines, is_out):
    assert host.bill(*lines).is_out_of_budget == is_out


def test_only_a_settled_bill_waits_and_not_for_ever(host, monkeypatch):
    host.answers = [reading(0, pending=1)] * 3 + [reading(1)]
    assert [host.bill(call(0), settled=False).cost, host.bill().cost, host.said] == [0, 0.5, []]
    monkeypatch.setattr(billing, "SETTLE_SECONDS", 0)
    host.answers = [reading(1, pending=2)]
    assert host.bill().cost == 0.5
    assert host.said == [f"{NAME} may cost more than is shown: the proxy has yet to finish 2 of its calls."]


@pytest.mark.parametrize("answers", [[None], [(503, {})], [(200, {"cost": "much"})], [(404, {}), None]])
def test_a_proxy_that_cannot_tell_gives_no_figure(host, answers):
    host.answers = list(answers)
    assert host.bill(call(200), line("a.test")) == Bill(None, None, None, 1, False, {"a.test:443": 1})
    assert [each.count("unknown") for each in host.said] == [1]


@pytest.mark.parametrize(("known", "cost"), [(0, None), (1, 0.5)])
def test_calls_that_the_proxy_has_lost_are_named(host, known, cost):
    host.answers = [reading(known)]
    assert host.bill(call(200), call(200, number=2)).cost == cost
    assert [f"no figures for {2 - known} of its calls" in each for each in host.said] == [True]


@pytest.mark.parametrize(("known", "pending", "cost"), [(0, 0, None), (0, 1, 0), (1, 0, 0.5)])
def test_a_bill_that_waits_for_nothing_does_not_call_lost_calls_free(host, known, pending, cost):
    host.answers = [reading(known, pending)]
    assert (host.bill(call(200), settled=False).cost, host.said) == (cost, [])


def test_without_meters_only_the_copys_own_records_count(host):
    row = {"model_group": "m", "prompt_tokens": 9, "completion_tokens": 1, "spend": 0.5}
    records = {"data": [{**row, "litellm_call_id": f"60.000-{number}"} for number in range(5)]}
    host.answers = [(404, {}), (200, records)]
    assert host.bill(call(200, number=1), call(0, number=3)) == Bill(1.0, 18, 2, 2)
    assert (host.asked[1][0], host.said) == ("sk-alpha", [])


def test_a_rotated_and_condensed_log_gives_the_same_bill(host, monkeypatch):
    host.answers = [reading(3)]
    lines = [*[call(200, at=NOW)] * 3, *[line("a.test", at=NOW)] * 5, call(422, "m", CAPPED, at=NOW + 1)]
    before = host.bill(*lines)
    keeper.rotate(host.log)
    assert host.bill() == before == Bill(1.5, 27, 3, 3, True, {"a.test:443": 5})
    monkeypatch.setattr(history, "WHOLE_BYTES_AN_HOUR", 0)
    history.take_in(host.log, host.log.rotated()[0][1])
    assert (host.bill(), host.said) == (before, [])


def test_a_flood_of_hosts_keeps_those_most_refused(host):
    refused = host.bill(*(line(f"{number}.test") for number in (*range(500), 499))).refused
    assert (len(refused), refused["499.test:443"]) == (100, 2)


@pytest.mark.parametrize(
    ("answer", "cause"), [((404, {}), "would not enforce"), ((401, {}), "would not enforce"), (None, "does not answer")]
)
def test_caps_need_a_proxy_with_meters(host, answer, cause):
    billing.require_caps()
    host.answers = [answer]
    with pytest.raises(KeylessError, match=cause):
        billing.require_caps()


def test_a_host_without_a_proxy_spends_nothing_and_has_no_caps(host):
    host.gate.upstream = None
    assert (host.bill(), host.said) == (Bill(0, 0, 0), [])
    with pytest.raises(KeylessError, match="has no proxy"):
        billing.require_caps()


def test_no_two_copies_share_a_meter_and_each_keeps_its_own(host):
    assert register.load(NAME).meter == register.load(NAME).meter != register.Copy(NAME, "alpha").meter
