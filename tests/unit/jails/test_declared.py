"""A jail host's declaration, and the gate that follows from it."""

from dataclasses import astuple, replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import images
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import converge, revocation, store
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.squid import Connection
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.wanted import Jails, Wanted

from tests.support.declaration import as_received

BRIDGED = {"mode": "bridged", "address": "192.0.2.9/24"}


def read(sandboxes, group="jail_hosts", **variables):
    return as_received("hydra", {group: ["hydra"]}, {"sandboxes": sandboxes, **variables})


def test_defaults_and_shorthands():
    declared = read(["a", {"name": "b", "network": "Loopback", "direct": "192.0.2.5:53/UDP", "limits": {"disk": "1G"}}])
    first, second = declared.host.sandboxes
    assert (first.network, second.network) == (("routed", "", ""), ("loopback", "", ""))
    assert second.direct == (("192.0.2.5", 53, "udp"),)
    assert second.limits == replace(first.limits, disk=1 << 30)
    assert all(astuple(first.limits))
    assert "claude-code" in images.of(first, "15.1-RELEASE", declared.host.jails).packages


@pytest.mark.parametrize(
    ("refused", "allowed", "complaint"),
    [
        ({"name": "logs"}, {"name": "logger"}, "keyword"),
        ({"name": "next-release"}, {"name": "release-next"}, "keyword"),
        ({"name": "keyless-a"}, {"name": "keyless"}, "own jails"),
        ({"network": "bridged"}, {"network": BRIDGED}, "network.address: it is missing"),
        ({"network": {**BRIDGED, "address": "192.0.2.9"}}, {"network": BRIDGED}, "network's length"),
        ({"network": {**BRIDGED, "address": "10.213.1.9/24"}}, {"network": BRIDGED}, "overlaps"),
        ({"network": {"address": "192.0.2.9/24"}}, {"network": {"mode": "routed"}}, "by itself"),
        ({"direct": "db.lan:5432"}, {"direct": "192.0.2.5:5432"}, "belongs in `egress`"),
        ({"direct": "192.0.2.0/24:5432"}, {"direct": "192.0.2.5:5432"}, "one IPv4 address"),
        ({"direct": "10.213.0.9:22"}, {"direct": "10.214.0.9:22"}, "other sandboxes"),
        ({"ports": {"port": 80, "from": "fd00::/8"}}, {"ports": {"port": 80, "from": "10.0.0.0/8"}}, "IPv4"),
        ({"limits": {"disk": "8M"}}, {"limits": {"disk": "64M"}}, "32M"),
    ],
)
def test_refusals(refused, allowed, complaint):
    assert read([{"name": "a", **allowed}]).problems == []
    [problem] = read([{"name": "a", **refused}]).problems
    assert complaint in problem


@pytest.mark.parametrize("field", [{"network": BRIDGED}, {"ports": {"port": 80, "from": "192.0.2.0/24"}}])
def test_two_sandboxes_cannot_share_an_address_or_a_port_of_the_host(field):
    [problem] = read([{"name": "a", **field}, {"name": "b", **field}]).problems
    assert "belongs to the sandbox 'a'" in problem


@pytest.mark.parametrize("field", [{"network": "routed"}, {"direct": "192.0.2.5:5432"}])
def test_a_workstation_refuses_a_jails_fields(field):
    [problem] = read([{"name": "a", **field}], "workstations").problems
    assert "cannot enforce" in problem


def gate(count, before=None, egress="example.org"):
    declared = read([{"name": f"s{number}", "egress": egress if number else "example.org"} for number in range(count)])
    assert declared.problems == []
    jails = Jails("10.213.0.1", {f"s{number}": f"10.213.1.{number}" for number in range(count)}, {})
    wanted = Wanted(declared.host.sandboxes, None, declared.host.gate, jails)
    return converge.plan(wanted, before or store.Roster(), {}, store.new_secret)


def test_two_hundred_jails_share_one_pair_of_ports():
    listeners = [line.split()[1] for line in gate(200).config.text.splitlines() if line.startswith("http_port")]
    assert listeners == ["127.0.0.1:21000", "10.213.0.1:21002", "10.213.0.1:21003"]
    assert "room for 200" in read([f"s{number}" for number in range(201)]).problems[0]


def test_revocation_goes_by_address():
    before = gate(3).roster
    now = gate(2, before, egress=[]).roster
    tunnels = [Connection(5000, 21002, "example.org", 443, f"10.213.1.{number}", "10.213.0.1") for number in range(3)]
    assert revocation.no_longer_allowed(tunnels, before, now) == tunnels[1:]
