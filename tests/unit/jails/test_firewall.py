"""Addresses, pf.conf and the judgement of what pf holds."""

from ipaddress import IPv4Interface

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import (
    bootstrap,
    guard,
    links,
    lockout,
    pfconf,
    rules,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Network, Sandbox
from ansible_collections.keyless.sandbox.plugins.module_utils._systems import ifconfig
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.freebsd.recorded import recorded

STOCK = """ext_if="vtnet0"
set block-policy return
table <jails> persist
nat on $ext_if from <jails> to any -> ($ext_if:0)
block in all
pass out quick keep state
"""
ROUTED = {"all", "epair", "keyless", "e0a_alpha"}
LOOPBACK = {"all", "lo", "lo0", "keyless0"}


def sandbox(name, mode="routed", state="present", **network):
    return Sandbox(name=name, state=state, network=Network(mode, **network))


def plan(sandboxes, held=None, network=links.DEFAULT_NETWORK):
    interfaces = {"bridge0": [IPv4Interface("192.0.2.1/24")], "re0": []}
    return links.plan(sandboxes, network, (21002, 21003), held or {}, interfaces)


def no_files(_path):
    return None


def test_a_copy_takes_a_free_address_and_moves_no_other_jail():
    before = plan([sandbox("a"), sandbox("a-1")], {"unlisted": 3})
    now = links.amended(before, [sandbox("a-2", "loopback")], ())
    assert now.links.items() > before.links.items()
    assert (now.slots["a-2"], now.links["a-2"].mode) == (6, "loopback")
    assert now == plan([sandbox("a"), sandbox("a-1"), sandbox("a-2", "loopback")], now.slots)
    assert links.amended(now, [sandbox("a-2", "loopback")], ()) == now
    assert links.amended(now, (), ["a-2"]) == before


def test_on_a_full_network_a_copy_takes_no_other_jails_address():
    full = plan([sandbox(name) for name in "abcde"], network="10.213.0.0/28")
    with pytest.raises(KeylessError, match="has room for 5 sandboxes"):
        links.amended(full, [sandbox("a-1")], ())
    assert links.amended(links.amended(full, (), ["e"]), [sandbox("a-1")], ()).slots["a-1"] == full.slots["e"]


def test_addresses_stay_when_the_list_changes():
    first = plan([sandbox("b"), sandbox("c")])
    second = plan([sandbox("c"), sandbox("a")], first.slots)
    third = plan([sandbox("b"), sandbox("a")], second.slots)
    assert second.links["c"] == first.links["c"]
    assert third.links["b"] == first.links["b"]
    assert third.links["a"] == second.links["a"]


def test_two_hundred_jails_have_distinct_addresses_and_uids():
    many = plan([sandbox(f"s{number}") for number in range(200)])
    everyone = [*many.links.values(), many.builder("image"), many.outsider("outside")]
    assert len({many.gate, *(link.address for link in everyone), *(link.host for link in everyone)}) == 405
    assert len({link.uid for link in everyone}) == 202


def test_a_full_network_reuses_only_unlisted_addresses():
    full = plan([sandbox(name) for name in "abcde"], network="10.0.0.0/28")
    swapped = plan([sandbox(name) for name in "abcdf"], full.slots, "10.0.0.0/28")
    assert swapped.links["f"].address == full.links["e"].address
    with pytest.raises(KeylessError, match="room for 5"):
        plan([sandbox(name) for name in "abcdef"], full.slots, "10.0.0.0/28")


@pytest.mark.parametrize(
    ("bridge", "address", "complaint"),
    [
        ("bridge9", "192.0.2.9/24", "no bridge9"),
        ("re0", "192.0.2.9/24", "no address"),
        ("bridge0", "192.0.2.1/24", "host's"),
    ],
)
def test_a_bridged_jail_needs_the_hosts_address_on_the_bridge(bridge, address, complaint):
    assert plan([sandbox("a", "bridged", bridge="bridge0", address="192.0.2.9/24")]).links["a"].host == "192.0.2.1"
    with pytest.raises(KeylessError, match=complaint):
        plan([sandbox("a", "bridged", bridge=bridge, address=address)])


def test_a_routed_jail_gets_the_gate_and_nothing_else():
    placed = plan([sandbox("alpha")])
    assert rules.for_jail(placed.links["alpha"], placed).splitlines() == [
        "pass in quick on e0a_alpha inet proto tcp from 10.213.0.7 to 10.213.0.1 port { 21002 21003 }",
        "block return log quick on e0a_alpha all",
    ]


def test_each_hook_comes_first_of_its_kind():
    lines = [line for line in pfconf.with_hooks(STOCK, no_files).splitlines() if not line.startswith("#")]
    assert [line.split()[0] for line in lines[3:]] == [
        "nat-anchor",
        "rdr-anchor",
        "nat",
        "anchor",
        "anchor",
        "anchor",
        "block",
        "pass",
    ]


def test_rules_in_an_included_file_count():
    text = pfconf.with_hooks('include "/etc/macros"\ninclude "/etc/rules"\n', {"/etc/rules": "pass quick all"}.get)
    assert text.index("/etc/macros") < text.index("keyless/*") < text.index("/etc/rules")


LINES = [
    *STOCK.splitlines(),
    "",
    "# pass all",
    'pass_ports = "{ 22 }"',
    "pass in \\\n\tall",
    "table <t> {\n 10.0.0.1\n}",
]


@settings(derandomize=True)
@given(st.lists(st.sampled_from(LINES)), st.booleans())
def test_the_operators_lines_are_kept(lines, final_newline):
    text = "\n".join(lines) + ("\n" if final_newline else "")
    edited = pfconf.with_hooks(text, no_files)
    assert pfconf.with_hooks(edited, no_files) == edited
    assert pfconf.without_hooks(edited).rstrip("\n") == text.rstrip("\n")
    own = [each.text for each in pfconf.statements(edited, no_files) if "keyless" not in each.text]
    assert own == [each.text for each in pfconf.statements(text, no_files)]


def test_a_block_that_lost_its_end_is_refused():
    damaged = pfconf.with_hooks(STOCK, no_files).replace("# END keyless.sandbox\n", "", 1)
    with pytest.raises(KeylessError, match="without its partner"):
        pfconf.with_hooks(damaged, no_files)


@pytest.mark.parametrize(
    ("line", "routed", "loopback"),
    [
        ("set skip on lo", False, True),
        ("set skip on { tun0, epair }", True, False),
        ("set skip on $inner", False, True),
        ("set skip on tun0 # not lo", False, False),
        ("rdr pass inet proto tcp to port 80 -> 10.0.0.9", True, True),
        ("rdr pass on ! re0 to port 80 -> 10.0.0.9", True, True),
        ("rdr pass on re0 to port 80 -> 10.0.0.9", False, False),
        ("rdr inet proto tcp to port 80 -> 10.0.0.9", False, False),
    ],
)
def test_a_bypass_is_named_by_its_line(line, routed, loopback):
    for exposed, is_bypass in ((ROUTED, routed), (LOOPBACK, loopback)):
        found = pfconf.bypasses(f'inner = "{{ lo0 }}"\n{line}\n', no_files, "/etc/pf.conf", exposed)
        assert [problem.partition(":")[0] for problem in found] == ["/etc/pf.conf, line 2"] * is_bypass


def test_bridge_settings():
    assert guard.bridge_problems(dict.fromkeys(guard.BRIDGE_SETTINGS, "1")) == []
    [problem] = guard.bridge_problems({**dict.fromkeys(guard.BRIDGE_SETTINGS, "1"), guard.BRIDGE_SETTINGS[0]: "0"})
    assert problem.startswith("net.link.bridge.pfil_member is 0")


def test_a_firewall_that_cannot_be_read_is_a_lapse(monkeypatch):
    def unreadable():
        raise KeylessError("no /dev/pf")

    monkeypatch.setattr(guard.kernel, "read", unreadable)
    assert guard.lapses(plan([sandbox("a")]).links) == {"a": ["its firewall cannot be read: no /dev/pf"]}


def test_ifconfig_as_recorded():
    interfaces = ifconfig.parse(recorded("ifconfig epair31a").stdout)
    assert interfaces == {"epair31a": [IPv4Interface("10.20.31.0/31")]}
    assert bootstrap.overlapping("10.20.0.0/16", interfaces) == ["10.20.31.0/31 on epair31a"]
    assert bootstrap.overlapping("10.213.0.0/22", interfaces) == []


def test_only_open_ssh_sessions_are_spared_when_pf_starts():
    listening = recorded("sockstat -4l").stdout
    assert lockout.session_rules(listening) == ""
    spared = lockout.session_rules(listening + "root sshd-session 9 4 tcp4 192.0.2.1:22 192.0.2.7:5000\n")
    assert "from 192.0.2.7 port 5000 to 192.0.2.1 port 22 " in spared


def test_the_pool_is_guessed_only_if_there_is_one():
    assert bootstrap.choose_pool("", ["zroot"]) == "zroot"
    assert bootstrap.choose_pool("tank", ["tank", "zroot"]) == "tank"
    with pytest.raises(KeylessError, match="host_bootstrap_pool"):
        bootstrap.choose_pool("", ["tank", "zroot"])
