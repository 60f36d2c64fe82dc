import itertools

from ansible_collections.keyless.sandbox.plugins.module_utils._gate import (
    converge,
    ports,
    revocation,
    squid,
    squid_config,
    store,
)
from ansible_collections.keyless.sandbox.plugins.module_utils._gate.wanted import Wanted

from tests.support.declaration import host_with

# From Squid 5.7, shortened.
REPORT = """\
Connection: 0x55d0c8a0
\tFD 14, read 120, wrote 39
\tFD desc: web.test:443
\tremote: 127.0.0.1:40002
\tlocal: 127.0.0.1:21002
\tnrequests: 1
uri web.test:443
logType TCP_TUNNEL

Connection: 0x55d0c8b0
\tFD 15, read 90, wrote 0
\tremote: 127.0.0.1:40004
\tlocal: 127.0.0.1:21002
\tnrequests: 1
uri http://[fd00::1]/big.iso
"""


def plan(*sandboxes, before=None, keys=(), **variables):
    read = host_with(*sandboxes, **variables)
    assert read.problems == []
    wanted = Wanted(tuple(read.host.kept), read.host.upstream, read.host.gate)
    fresh = (f"sk-new{number:020}" for number in itertools.count())
    return converge.plan(wanted, before or store.Roster(), dict(keys), fresh.__next__)


def test_ports_stay_put_and_a_freed_pair_is_not_given_out_next():
    first = plan("a", "b").roster
    second = plan("b", before=first).roster
    third = plan("c", "b", before=second).roster
    assert third.ports_of("b") == first.ports_of("b")
    assert third.ports_of("c") not in (first.ports_of("a"), first.ports_of("b"))


def test_slots_wrap_round_past_those_in_use():
    assert ports.assign_slots(["old", "new"], {"old": 1, "leaving": 2}, 499) == ({"old": 1, "new": 3}, 3)


def test_a_key_is_kept_unless_it_is_lost_or_to_be_rotated():
    sandboxes = [{"name": name, "models": "claude-sonnet"} for name in ("kept", "lost", "rotated")]
    keys = {"kept": "sk-kept", "lost": None, "rotated": "sk-rotated"}
    text = plan(*sandboxes, keys=keys, gate_rotate_keys="rotated").config.text
    assert ("Bearer sk-kept" in text, "sk-rotated" in text, text.count("Bearer sk-new")) == (True, False, 2)


def test_a_stopped_sandbox_keeps_its_key_but_has_no_port():
    planned = plan({"name": "idle", "state": "stopped"}, {"name": "gone", "state": "absent"})
    assert planned.roster.callers == {}
    assert [entry.path.stem for entry in planned.files if entry.path.parent == store.KEYS] == ["_manager", "idle"]


def test_the_diff_of_the_configuration_hides_keys():
    key = store.new_secret()
    planned = plan({"name": "a", "models": "claude-sonnet"}, keys={"a": key})
    text = planned.config.text
    assert (key in text, key in squid_config.redacted(text, planned.secrets)) == (True, False)


def test_squids_report_is_parsed():
    assert squid.parse_connections(REPORT) == [
        squid.Connection(40002, 21002, "web.test", 443),
        squid.Connection(40004, 21002, "fd00::1", 80),
    ]


def test_only_connections_that_lost_their_rule_are_ended():
    old = ["a.example", "b.example", "nas.lan:22", "10.0.0.5:22"]
    before = plan({"name": "a", "egress": old, "models": "claude-sonnet"}, "b").roster
    now = plan({"name": "a", "egress": old[1:3], "models": "claude-sonnet"}, before=before).roster
    egress, model = now.ports_of("a")
    kept = [squid.Connection(1, egress, "b.example", 443), squid.Connection(2, model, "127.0.0.1", 80)]
    ended = [
        squid.Connection(3, egress, "a.example", 443),
        squid.Connection(4, egress, "nas.lan", 22),
        squid.Connection(5, before.ports_of("b")[1], "127.0.0.1", 80),
    ]
    assert revocation.no_longer_allowed(kept + ended, before, now) == ended
