"""All traffic stays on the host, between it and a jail that the test made."""

import pytest

pytestmark = pytest.mark.usefixtures("pf")

ANCHOR = {"name": "klt/a", "owner": "klt"}
BLOCK = "block return in quick on e0a_klta all\n"


def allow(*ports):
    return "".join(f"pass in quick on e0a_klta inet proto tcp to <host> port {port}\n" for port in ports) + BLOCK


def in_force(host):
    return host.module("pf_anchor_info", name="klt/a")["anchors"]["klt/a"]["in_force"]


def test_rules_hold_and_a_narrower_set_ends_connections(host, clone):
    host.module("bastille_jail", name="klta", network={"mode": "routed", "address": "10.213.0.1"}, **clone)
    for port in (7001, 7002, 7003):
        host.background(f"exec nc -dlk 10.213.0.0 {port}")
        assert host.eventually(f"jexec klta nc -z -w 5 10.213.0.0 {port}")
    options = {**ANCHOR, "tables": {"host": ["10.213.0.0"]}, "kill_states": ["10.213.0.1"], "require_reached": True}
    host.change("pf_anchor", **options, rules=allow(7001))
    assert host.succeeds("jexec klta nc -z -w 5 10.213.0.0 7001")
    assert not host.succeeds("jexec klta nc -z -w 5 10.213.0.0 7002")
    host.background("exec jexec klta nc -d 10.213.0.0 7001")
    connected = "pfctl -ss | grep ':7001 .*ESTABLISHED:ESTABLISHED'"
    assert host.eventually(connected)
    host.change("pf_anchor", **options, rules=allow(7001, 7002))
    assert host.succeeds(connected)
    host.change("pf_anchor", **options, rules=allow(7002))
    assert not host.succeeds(connected)
    assert host.succeeds("jexec klta nc -z -w 5 10.213.0.0 7002")
    assert not host.succeeds("jexec klta nc -z -w 5 10.213.0.0 7003")


def test_connections_into_the_jail_are_ended_too(host, clone):
    host.module("bastille_jail", name="klta", network={"mode": "routed", "address": "10.213.0.1"}, **clone)
    options = {**ANCHOR, "kill_states": ["10.213.0.1"]}
    host.change("pf_anchor", **options, rules=f"pass out quick on e0a_klta inet proto tcp to port 7001\n{BLOCK}")
    host.background("exec jexec klta nc -dlk 7001")
    assert host.eventually("nc -z -w 5 10.213.0.1 7001")
    host.background("exec nc -d 10.213.0.1 7001")
    connected = "pfctl -ss | grep ':7001 .*ESTABLISHED:ESTABLISHED'"
    assert host.eventually(connected)
    host.change("pf_anchor", **options, rules=BLOCK)
    assert not host.succeeds(connected)


@pytest.mark.parametrize("drift", ["-F rules", "-F nat", "-t host -T add 10.213.9.9", "-F Tables"])
def test_drift_is_seen_and_mended(host, drift):
    rules = "nat on e0a_klta inet from 10.213.0.1 to any -> 10.213.0.0\r\n" + allow(*range(7001, 7011))
    options = {**ANCHOR, "rules": rules, "tables": {"host": ["10.213.0.0/24", "!10.213.0.7"], "empty": []}}
    host.change("pf_anchor", **options)
    show = "pfctl -a klt/a -sn; pfctl -a klt/a -sr; pfctl -a klt/a -t host -T show"
    before = host.sh(show)
    host.sh(f"pfctl -a klt/a {drift}")
    assert not in_force(host)
    assert host.change("pf_anchor", **options)["anchors"]["klt/a"]["drifted"]
    assert (host.sh(show), in_force(host)) == (before, True)


def test_bad_rules_leave_the_old_ones(host):
    host.change("pf_anchor", **ANCHOR, rules=BLOCK, tables={"old": ["10.213.0.0"]})
    assert "line 2: syntax error" in host.refusal("pf_anchor", **ANCHOR, rules=f"{BLOCK}nonsense\n")
    assert host.sh("pfctl -a klt/a -sr") == BLOCK.strip()
    host.change("pf_anchor", **ANCHOR, rules=BLOCK)
    assert host.sh("pfctl -a klt/a -sT") == ""


def test_an_anchor_that_is_never_reached(host):
    options = {"name": "klt-stray", "owner": "klt", "rules": BLOCK}
    assert "no effect" in host.refusal("pf_anchor", **options, require_reached=True)
    assert not host.change("pf_anchor", **options)["anchors"]["klt-stray"]["reached"]
    host.change("pf_anchor", **ANCHOR, rules=BLOCK)
    assert in_force(host)
    host.sh("pfctl -d")
    assert not in_force(host)
    # This connection has gone on meanwhile, and its old state would now block it.
    host.sh("pfctl -F states; pfctl -e")


def test_the_service_loads_what_is_stored_and_purge_removes_it(host):
    host.change("pf_anchor", owner="klt", rules=BLOCK, aggregate=[{"name": "klt/a"}, {"name": "klt/b"}])
    host.sh("pfctl -a klt/a -F rules; service keyless_pf start")
    assert in_force(host)
    order = host.sh("rcorder /etc/rc.d/* /usr/local/etc/rc.d/* 2>/dev/null || true").split()
    places = [order.index(path) for path in ("/etc/rc.d/pf", "/usr/local/etc/rc.d/keyless_pf", "/etc/rc.d/jail")]
    assert places == sorted(places)
    host.change("pf_anchor", owner="klt", rules=BLOCK, aggregate=[{"name": "klt/a"}], purge=True)
    host.sh("service keyless_pf start")
    assert (host.run("pfctl -a klt/b -sr").stdout, in_force(host)) == ("", True)
