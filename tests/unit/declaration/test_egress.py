import ipaddress

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.records import to_json
from ansible_collections.keyless.sandbox.plugins.module_utils._model import egress
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.catalog import read_catalog
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.declaration import declared, host_with, problem_with


@pytest.mark.parametrize(
    ("typed", "rules"),
    [
        ("GitHub.com", [["github.com", 80], ["github.com", 443]]),
        (" github.com. ", [["github.com", 80], ["github.com", 443]]),
        ("https://github.com/", [["github.com", 443]]),
        ("HTTP://github.com:8080", [["github.com", 8080]]),
        ("git.example.org:22", [["git.example.org", 22]]),
        ("*.Example.org:443", [["*.example.org", 443]]),
        ("bücher.example:443", [["xn--bcher-kva.example", 443]]),
        ("[FD00::1]:443", [["fd00::1", 443]]),
        ("[::ffff:10.0.0.1]:443", [["10.0.0.1", 443]]),
        ("localhost:8080", [["127.0.0.1", 8080], ["::1", 8080], ["localhost", 8080]]),
        ("a.example:1,b.example:2", [["a.example", 1], ["b.example", 2]]),
    ],
)
def test_entries(typed, rules):
    assert to_json(declared(egress=typed).egress) == rules


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("https://github.com/me/repo", "has a path"),
        ("github.com/me", "has a path"),
        ("*", "whole internet"),
        ("*:443", "whole internet"),
        ("*.com", "anyone can register"),
        ("*.co.uk", "anyone can register"),
        ("git*.com", "whole first label"),
        (".example.org", "ambiguous"),
        ("10.0.0.0/8", "range"),
        ("0.0.0.0", "one host"),
        ("2130706433", "neither a host name nor an address"),
        ("0x7f.1", "neither a host name nor an address"),
        ("straße.example", "xn--"),
        ("fd00::1", "brackets"),
        ("example.org:0", "1 to 65535"),
        ("example.org:", "1 to 65535"),
        ('"/etc/shadow"', "has a path"),
        ("-n", "neither a host name nor an address"),
        ("@gihub", "Did you mean '@github'?"),
        ([{"example.org": 22}], "no space after the colon"),
        ("127.0.0.1:4000", "is the proxy"),
        ("127.0.0.9:21003", "belongs to the gate"),
    ],
)
def test_what_is_ambiguous_or_too_wide_is_refused(typed, cause):
    assert cause in problem_with(egress=typed)


def test_every_shipped_preset_is_valid_and_a_loop_is_reported():
    assert all(declared(egress=f"@{name}").egress for name in read_catalog({}, []).presets)
    looped = host_with({"name": "alpha", "egress": "@a"}, sandbox_presets={"a": "@b", "b": "@a"})
    assert "includes itself" in looped.problems[0]


@settings(derandomize=True, max_examples=500, deadline=None, database=None)
@given(st.text('ab1.:*/[]@-_#"\\%\n é', max_size=14))
def test_an_accepted_entry_is_one_plain_word_in_any_config(typed):
    for host, port in host_with({"name": "alpha", "egress": [typed]}).host.sandboxes[0].egress:
        assert set(host.removeprefix("*.")) <= set("abcdefghijklmnopqrstuvwxyz0123456789.:-_")
        assert not host.startswith("-")
        assert 0 < port < 65536


def test_a_wildcard_covers_names_below_and_no_others():
    wildcard = egress.Destination("*.example.org", 443)
    hosts = ("a.example.org", "A.b.Example.org.", "example.org", "badexample.org")
    assert [wildcard.covers(host, 443) for host in hosts] == [True, True, False, False]
    assert not wildcard.covers("a.example.org", 80)


def test_listing_an_internal_address_opens_that_one_alone():
    closed = egress.internal_except([ipaddress.ip_address("10.1.2.3"), ipaddress.ip_address("::1")])
    probes = {"10.1.2.3": False, "10.1.2.2": True, "10.1.2.4": True, "::1": False, "::": True, "169.254.169.254": True}
    assert {text: any(ipaddress.ip_address(text) in network for network in closed) for text in probes} == probes
