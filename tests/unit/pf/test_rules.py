import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf import anchors, kernel, reach
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf.kernel import Firewall, Ruleset
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf.plan import only_allows_more
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.pf.spec import Anchor

from tests.freebsd.recorded import recorded

FIREWALL = Firewall(
    enabled=True,
    anchors=frozenset(recorded("pfctl -vsA").stdout.split()),
    filter=kernel.parse_rules(recorded("pfctl -a '*' -sr").stdout),
    translation=kernel.parse_rules(recorded("pfctl -sn").stdout),
    skipped=kernel.parse_skipped(recorded("pfctl -vsI").stdout),
)
DEMO = Ruleset(filter=FIREWALL.filter["keyless/demo"])
CALL = 'anchor "keyless/*" all'


def with_main(*rules, **others):
    return FIREWALL._replace(filter={**FIREWALL.filter, "": rules, **others})


def test_the_recursive_listing_agrees_with_the_single_ones():
    assert set(FIREWALL.filter) == {"", "keyless/a1", "keyless/demo", "keyless/v1"}
    assert FIREWALL.filter[""] == tuple(recorded("pfctl -sr").stdout.splitlines())
    assert DEMO.filter == tuple(recorded("pfctl -a keyless/demo -sr", 1).stdout.splitlines())
    assert FIREWALL.skipped == {"bastille0", "lo", "lo0"}
    with pytest.raises(KeylessError, match="ends early"):
        kernel.parse_rules(f"{CALL} {{\n")


def test_the_preview_agrees_with_the_kernel():
    preview = kernel.parse_preview(recorded("pfctl -a keyless/demo -nvf -").stdout)
    assert preview.filter == DEMO.filter
    assert preview.tables == {"allow": tuple(recorded("-t allow -T show").stdout.split())}
    assert kernel.parse_preview("table <a> persist\ntable <b> const persist { }\n").tables == {"b": ()}
    with pytest.raises(KeylessError, match="braces"):
        kernel.parse_preview('anchor "x" all {\n  pass all\n}\n')


def test_reached_in_the_recorded_ruleset():
    assert reach.analyse(FIREWALL, "keyless/demo", DEMO) == reach.Reach((), ())
    assert reach.analyse(FIREWALL, "keyless/new", DEMO).reached
    assert "pass out quick all" in reach.analyse(FIREWALL, "bastille/web", DEMO).bypasses[-1]
    assert not reach.analyse(FIREWALL, "bastille/web", Ruleset(filter=("block drop out all",))).reached


@pytest.mark.parametrize(
    ("firewall", "name", "ruleset", "problem"),
    [
        (FIREWALL._replace(enabled=False), "keyless/demo", DEMO, "disabled"),
        (FIREWALL, "other", DEMO, 'anchor "other"'),
        (FIREWALL, "keyless/demo/deeper", DEMO, "no unconditional"),
        (with_main('anchor "keyless/*" on vtnet0 all'), "keyless/demo", DEMO, "no unconditional"),
        (with_main("pass quick all flags S/SA keep state", CALL), "keyless/demo", DEMO, "comes first"),
        (with_main("pass in quick all no state", CALL), "keyless/demo", DEMO, "comes first"),
        (with_main('anchor "x" all', CALL, x=("pass quick all no state",)), "keyless/demo", DEMO, "comes first"),
        (with_main(CALL, **{"keyless/a": ("pass quick all no state",)}), "keyless/demo", DEMO, "comes first"),
        (FIREWALL, "keyless/demo", Ruleset(("nat on vtnet0 all -> (vtnet0)",)), "nat-anchor"),
        (FIREWALL, "keyless/demo", Ruleset(filter=("block drop on bastille0 all",)), "skip` covers bastille0"),
    ],
)
def test_not_reached(firewall, name, ruleset, problem):
    [found] = reach.analyse(firewall, name, ruleset).problems
    assert problem in found


def test_reached_through_another_anchor_and_past_a_narrow_rule():
    ssh = "pass in quick on vtnet0 proto tcp from any to any port = ssh"
    listing = f'{ssh}\nanchor "outer" all {{\n  anchor "inner/*" all {{\n  }}\n}}\n'
    firewall = FIREWALL._replace(filter=kernel.parse_rules(listing))
    assert reach.analyse(firewall, "outer/inner/a", DEMO) == reach.Reach((), (ssh,))


def test_only_added_pass_rules_spare_the_connections():
    first, *rest = DEMO.filter
    assert only_allows_more(Ruleset(filter=tuple(rest)), DEMO)
    assert not only_allows_more(DEMO, Ruleset(filter=tuple(rest)))
    assert not only_allows_more(DEMO, Ruleset(filter=(*rest, first)))
    assert not only_allows_more(DEMO, Ruleset(filter=("block drop all", *DEMO.filter)))
    assert not only_allows_more(DEMO, DEMO._replace(tables={"allow": ()}))


def test_states_are_found_by_either_end():
    lines = [*recorded("pfctl -ss").stdout.splitlines(), "all udp 2001:db8::1[53] <- 2001:db8::2[9]   SINGLE:SINGLE"]
    text = "".join(f"{line}\n   age 00:00:01\n   id: {number} creatorid: c\n" for number, line in enumerate(lines))
    expected = {"10.20.31.1": ["0/c", "1/c"], "10.20.31.0": ["1/c"], "10.20.31.10": [], "2001:db8::/64": ["2/c"]}
    assert {address: kernel.state_ids(text, address) for address in expected} == expected


def test_rules_as_people_save_them():
    plain = Anchor("a", "block all\npass out all\n", {"t": ["10.0.0.1", "!10.0.0.0/8"]})
    assert Anchor("a", "\ufeffblock all\r\npass out all", {"t": ["!10.0.0.0/8", "10.0.0.1/32"]}).text() == plain.text()
    assert anchors.explain("stdin:4: syntax error\n", plain) == "line 2: syntax error in 'pass out all'"


@pytest.mark.parametrize(
    "options",
    [
        *({"name": name} for name in ("", "*", "a/*", "_a", "a//b", "../a", "a b", "-a")),
        {"tables": {"t": ["10.0.0.1 } pass all"]}},
        {"tables": {"t": ["10.0.0.5/24"]}},
        {"tables": {"t": "10.0.0.1"}},
        {"tables": {"t> {": []}},
        {"kill_states": ["example.org"]},
        {"rules": 'load anchor x from "/etc/x"'},
        {"owner": "two words"},
    ],
)
def test_bad_options(options):
    assert Anchor("jails/a-1.b", tables={"t": ["2001:db8::/32"]}, kill_states=["10.0.0.1"], owner="me").text()
    with pytest.raises(KeylessError):
        Anchor(**{"name": "a", **options})
