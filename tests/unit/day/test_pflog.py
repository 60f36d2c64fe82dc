"""Reading pf's log. The lines are tcpdump's own, from FreeBSD 15.1."""

from types import SimpleNamespace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import pflog
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail.links import Link
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import decisions, store

LINK = Link("routed", "10.213.0.7", 31, "10.213.0.6", "e0a__abf05f9455", 720003)
OTHER = Link("routed", "10.213.0.9", 31, "10.213.0.8", "e0a_other", 720004)
START = "1798193894.972503 rule 0.klt-day.2/0(match): block "
PACKETS = {
    "in on e0a__abf05f9455: 10.213.0.7.42579 > 10.213.0.5.443: tcp 0": "not_in_direct TCP 10.213.0.5:443",
    "in on e0a__abf05f9455: 10.213.0.7.19747 > 10.213.0.5.53: UDP, length 5": "not_in_direct UDP 10.213.0.5:53",
    "in on e0a__abf05f9455: fe80::5a9c:fcff:fe10:2505.27577 > ff02::1.49672:  [|udp]": (
        "not_in_direct UDP [ff02::1]:49672"
    ),
}


@pytest.mark.parametrize(("packet", "meaning"), PACKETS.items())
def test_a_refusal_is_put_down_to_its_own_jail(packet, meaning):
    found = pflog.parse(START + packet, LINK)
    assert (found.time, found.by, found.allowed) == (1798193894.972503, "firewall", False)
    assert f"{found.reason} {found.action} {found.target}" == meaning
    assert pflog.parse(START + packet, OTHER) is None


def test_a_loopback_jails_translated_packet_is_put_down_to_it():
    loopback = Link("loopback", "10.213.0.3", 32, "10.213.0.1", "keyless0", 720005)
    line = "1798715949.015028 rule 0.klt-loopback.1/0(match) [ridentifier {}]: block out on e0a__abf05f9455: "
    line += "10.213.0.1.50317 > 10.213.0.7.22: tcp 0"
    own, anothers = pflog.with_true_sources([line.format(720005), line.format(7)], [LINK, loopback])
    assert [pflog.parse(own, link).target for link in (loopback, LINK)] == ["10.213.0.7:22", "port 22 from 10.213.0.3"]
    assert (pflog.parse(anothers, loopback), pflog.parse(anothers, LINK).target) == (None, "port 22 from 10.213.0.1")


def test_pfs_own_answer_to_a_datagram_is_no_refusal():
    assert pflog.parse(f"{START}in on keyless0: 10.213.0.7 > 10.213.0.7:  [|icmp]", LINK) is None
    assert pflog.parse(f"{START}in on keyless0: 10.213.0.7 > 10.213.0.5:  [|icmp]", LINK).target == "10.213.0.5"


def test_a_line_that_is_no_packet_is_skipped():
    line = "reading from file /var/log/pflog, link-type PFLOG (OpenBSD pflog file), snapshot length 116"
    assert pflog.parse(line, LINK) is None


@pytest.mark.parametrize(
    ("start", "packet", "shown"),
    [
        (1798193890, "10.213.0.7.42579 > 10.213.0.9.50123", []),
        (1798193890, "10.213.0.7.42579 > 10.213.0.9.22", ["port 22 from 10.213.0.7"]),
        (1798193890, "10.213.0.11.42579 > 10.213.0.9.50123", ["port 50123 from 10.213.0.11"]),
        (1798193000, "10.213.0.7.42579 > 10.213.0.9.50123", ["port 50123 from 10.213.0.7"]),
    ],
    ids=["the probe", "another port", "another sender", "another time"],
)
def test_a_jail_sees_real_attempts_on_it_and_not_a_neighbours_probe(monkeypatch, tmp_path, start, packet, shown):
    monkeypatch.setattr(store, "STATE", tmp_path)
    monkeypatch.setattr(pflog.links, "require", lambda: SimpleNamespace(links={"prober": LINK, "other": OTHER}))
    decisions.note_probe_run("prober", decisions.ProbeRun(start, start + 10, ["10.213.0.9:50123"]))
    lines = [f"{START}in on e0a__abf05f9455: {packet}: tcp 0"]
    assert [each.target for each in pflog.refusals(lines, "other")] == shown
    assert len(pflog.refusals(lines, "prober")) == 1
