"""What a line of the log means, and how it is shown."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._cli.decisions import as_json, as_text
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import decisions
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.charges import Charge

from tests.support.gate_logs import call, line


def test_a_sandboxs_bytes_do_not_reach_the_terminal():
    assert "CONNECT a\\x1bc\\x0a.test:443" in as_text(decisions.parse(line("a%1Bc%0A.test")))
    assert as_text(decisions.parse(call(403, "a%251Bc", "model_not_allowed"))).endswith("  a\\x1bc")


def test_only_a_probes_own_targets_in_its_own_time_are_put_down_to_it():
    run = decisions.ProbeRun(60, 65, ["probe.test:443"])
    cases = [line("probe.test", at=61), line("agent.test", at=61), line("probe.test", at=69)]
    assert [run.explains(decisions.parse(each)) for each in cases] == [True, False, False]


@pytest.mark.parametrize(
    ("logged", "reason", "cause"),
    [
        (call(422, "m", "budget_spent"), "budget_or_rate_limit", "budget_spent"),
        (call(429, "m", "rate_limit"), "budget_or_rate_limit", "rate_limit"),
        (call(503, "m", "budget_reserved"), "refused_by_proxy", "budget_reserved"),
        (call(403, "m", "model_not_allowed"), "refused_by_proxy", "model_not_allowed"),
        (call(429, "m"), "budget_or_rate_limit", "refused_by_provider"),
        # The first release's lines, and those for a LiteLLM without the guard.
        (call(422).partition(" call=")[0], "budget_or_rate_limit", "budget_spent"),
        (call(429), "budget_or_rate_limit", "rate_limit"),
        (call(401), "refused_by_proxy", None),
    ],
)
def test_the_proxys_refusals_are_told_apart(logged, reason, cause):
    told = as_json(decisions.parse(logged))
    assert (told["by"], told["allowed"], told["reason"], told["cause"]) == ("proxy", False, reason, cause)
    assert f"  {cause or reason} {told['status']}" in as_text(decisions.parse(logged))


def test_a_call_is_shown_with_its_model_tokens_and_cost():
    allowed, charge = decisions.parse(call(200)), Charge("claude-test", 1000, 100, 0.02)
    assert as_text(allowed, charge).endswith("POST /v1/messages  200  claude-test  1000 in, 100 out, $0.0200")
    assert as_json(allowed, charge).items() >= charge._asdict().items()
    assert as_json(allowed).keys() == as_json(allowed, charge).keys()


def test_a_line_after_one_that_a_full_disk_cut_short_is_whole():
    for length in range(len(line("cut.test")) - 1):
        assert decisions.parse(line("cut.test")[:length] + line("next.test")).target == "next.test:443"


def test_a_firewalls_refusal_is_read_as_it_was_written():
    refusal = decisions.Decision(60, "firewall", False, "not_in_ports", "TCP", "port 80 from 10.213.0.6")
    assert decisions.parse(decisions.firewall_line(refusal)) == refusal
