"""The stated limits, each at its edge."""

from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._model import read_egress, read_files, read_network
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.host import MAX_ENTRIES, MAX_ON_A_WORKSTATION
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.jail_host import MAX_JAILS

from tests.support.declaration import host_with

JAIL = ("jail",)


def names(count):
    return [f"box{number}" for number in range(count)]


def entries(count, form):
    return [form.format(number + 1) for number in range(count)]


def stopped(count):
    return [{"name": name, "state": "stopped"} for name in names(count)]


@pytest.mark.parametrize(
    ("limit", "host"),
    [
        (MAX_ON_A_WORKSTATION, lambda count: host_with(*names(count))),
        (MAX_JAILS, lambda count: host_with(*names(count), backends=JAIL)),
        (MAX_ENTRIES, lambda count: host_with(*stopped(count))),
        (read_egress.MAX_RULES, lambda count: host_with({"name": "a", "egress": entries(count, "h{}.example:443")})),
        (read_files.MAX_MOUNTS, lambda count: host_with({"name": "a", "mounts": entries(count, "/srv/{}")})),
        (
            read_network.MAX_DIRECT,
            lambda count: host_with({"name": "a", "direct": entries(count, "192.0.2.1:{}")}, backends=JAIL),
        ),
    ],
)
def test_one_more_than_the_manual_states_is_refused(limit, host):
    assert host(limit).problems == []
    (problem,) = host(limit + 1).problems
    assert str(limit) in problem
    assert str(limit + 1) in problem
    assert f"| {limit:,} |" in (Path(__file__).parents[3] / "docs/reference/declaration.md").read_text()


def test_a_runaway_list_is_refused_before_its_entries_are_read():
    (problem,) = host_with(*[{"no such field": 1}] * 20_000).problems
    assert "20000" in problem


def chain(length, times):
    presets = {f"p{number}": [f"@p{number + 1}"] * times for number in range(length)}
    return host_with({"name": "a", "egress": "@p0"}, sandbox_presets={**presets, f"p{length}": "a.example:443"})


def test_a_preset_that_many_others_include_is_read_once():
    assert chain(15, times=10).host.sandboxes[0].egress == (("a.example", 443),)


def test_presets_that_nest_without_measure_are_refused():
    assert chain(read_egress.MAX_NESTING - 1, times=1).problems == []
    assert "deep" in chain(2000, times=1).problems[0]
