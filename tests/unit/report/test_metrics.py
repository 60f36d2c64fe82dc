"""The refused hosts, and Prometheus's text. tests/integration/test_report.py hands that to the real programs."""

import re
from dataclasses import replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._cli import prometheus
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.decisions import Decision
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.reporting import figures, refusals
from hypothesis import given
from hypothesis import strategies as st

from tests.manual.pages import DOCS
from tests.support.fleet_figures import DAY, HOUR, NOW, busy_host

SAMPLE = re.compile(r'keyless_[a-z_]+(\{([a-z]+="([ !#-\[\]-~]|\\\\|\\")*",?)+\})? [0-9.]+')


def refused(target, time=NOW, requests=1, sandbox="alpha", **fields):
    decision = Decision(time, "gate", False, "unlisted_host", "CONNECT", target, 403, requests)
    return sandbox, decision._replace(**fields)


def samples(host):
    return dict(line.rsplit(" ", 1) for line in prometheus.as_text(host).split("\n") if not line.startswith("#"))


def test_hosts_are_ranked_across_sandboxes_and_a_condensed_line_counts_in_full():
    found = [refused("a:443"), refused("b:443", requests=7), refused("a:443", sandbox="beta", by="firewall")]
    result = refusals.tally([*found, refused("*:*", requests=90)], NOW)
    assert result.most == (figures.Refused("b:443", 7, ("alpha",)), figures.Refused("a:443", 2, ("alpha", "beta")))
    assert result.total == 99


@pytest.mark.parametrize(
    "fields",
    [{"allowed": True}, {"by": "proxy"}, {"reason": "not_inference"}, {"reason": "malformed_request"}],
    ids=str,
)
def test_only_a_refused_host_counts(fields):
    assert refusals.tally([refused("a:443", **fields), refused("/v1/messages")], NOW).total == 0


def test_a_flood_of_ever_new_leaders_adds_ten_series_an_hour():
    log = [refused(f"{n}.test:443", NOW + 20 * n, requests=n + 1) for n in range(3 * 180)]
    for hour in range(3):
        named = set()
        for now in range(NOW + hour * HOUR, NOW + (hour + 1) * HOUR, 60):
            named |= set(refusals.tally([each for each in log if each[1].time <= now], now).steady)
        assert len(named) == 10
    assert "359.test:443" in named


def test_the_choice_stays_while_old_refusals_leave_the_day():
    log = [refused(f"{n}.test:443", NOW - DAY + 60 * n, requests=500 - n) for n in range(120)]
    times = range(NOW, NOW + HOUR, 300)
    chosen = {tuple(refusals.tally([one for one in log if one[1].time >= now - DAY], now).steady) for now in times}
    assert len(chosen) == 1


def test_a_long_name_keeps_its_domain():
    (name,) = refusals.tally([refused("x" * 5000 + ".evil.test:443")], NOW).steady
    assert (len(name), name[-14:]) == (100, ".evil.test:443")


@given(st.sets(st.text(st.sampled_from('\\"\n%xa0E9é\udce9\x00 }…u')), min_size=2, max_size=10))
def test_any_names_make_distinct_well_formed_samples(names):
    host = figures.Figures(NOW, refusals=figures.Refusals(len(names), (), {f"{name}:1": 1 for name in names}))
    lines = [line for line in prometheus.as_text(host).split("\n") if line.startswith("keyless_destination")]
    assert all(map(SAMPLE.fullmatch, lines))
    assert len(set(lines)) == len(names) + 1


def test_the_figures_of_a_busy_host():
    found = samples(busy_host())
    assert found['keyless_budget_spent_dollars{template="alpha"}'] == "3.2"
    assert found['keyless_sandbox_state{sandbox="alpha-1",template="alpha",state="running"}'] == "1"
    assert found['keyless_sandbox_disk_limit_bytes{sandbox="alpha",template="alpha"}'] == "10737418240"
    assert found['keyless_verify_timestamp_seconds{sandbox="alpha-1",template="alpha"}'] == "0"
    assert found['keyless_verify_checks{sandbox="beta",template="beta",result="fail"}'] == "1"
    assert found['keyless_tasks{template="alpha",state="out_of_budget"}'] == "1"
    assert found['keyless_tasks{template="alpha",state="queued"}'] == "0"
    assert sum(int(value) for name, value in found.items() if "destination_recent" in name) == 4112


def test_what_is_unknown_has_no_sample():
    found = samples(replace(busy_host(), proxy_answers=False, tasks=None, refusals=None, problems=("one",)))
    assert (found["keyless_proxy_up"], found["keyless_status_problems"]) == ("0", "1")
    unknown = ("keyless_tasks", "keyless_destination", 'keyless_budget_spent_dollars{template="parked"')
    assert [name for name in found if name.startswith(unknown)] == []


def test_the_guide_lists_every_metric():
    listed = set(re.findall(r"`(keyless_[a-z_]+)`", (DOCS / "guides/fleet.md").read_text()))
    assert listed == {name.partition("{")[0] for name in samples(busy_host())}
