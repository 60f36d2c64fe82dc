"""What the gate keeps, made again from the inventories."""

import json
from dataclasses import fields, replace

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import addresses, links
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import converge, decisions, keys, store, wanted
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Access
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm import planner
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm import wanted as key_options
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.keys import Key

from tests.unit.stored import golden

KEYS = {name: "sk-" + digit * 48 for name, digit in zip((wanted.MANAGER, "alpha", "bare", "live", "parked"), "12345")}


@pytest.fixture
def declared(monkeypatch):
    monkeypatch.setattr(links, "load", lambda: golden.opened(links.FORMAT, "jail-links.json"))

    def gate_of(system):
        # The first release needed no conda-forge for its images.
        image_egress = ["pkg.freebsd.org", "*.freebsd.org", "registry.npmjs.org:443"]
        host = (
            golden.freebsd(agent_jail_image_egress=image_egress) if system == "freebsd" else getattr(golden, system)()
        ).host
        upstream = host.upstream
        if upstream and upstream.tls:
            upstream = replace(
                upstream, certificate=json.loads(golden.text("gate-wanted.json"))["upstream"]["certificate"]
            )
        sandboxes = (Access(**{each.name: getattr(one, each.name) for each in fields(Access)}) for one in host.kept)
        jails = addresses.callers(host, check_mode=False) if host.jails else None
        return wanted.Wanted(tuple(sorted(sandboxes, key=lambda one: one.name)), upstream, host.gate, jails)

    return gate_of


@pytest.mark.parametrize(
    ("name", "system"),
    [
        ("gate-wanted.json", "linux"),
        ("gate-wanted-for-jails.json", "freebsd"),
        ("gate-wanted-without-proxy.json", "macos"),
    ],
)
def test_what_is_wanted(declared, name, system):
    assert golden.opened(wanted.FORMAT, name) == declared(system)
    assert declared(system).entry().text == golden.text(name)


@pytest.mark.parametrize(
    ("system", "roster", "config"),
    [
        ("linux", "gate-store.json", "gate-squid.conf"),
        ("freebsd", "gate-store-for-jails.json", "gate-squid-for-jails.conf"),
    ],
)
@pytest.mark.parametrize("is_upgrade", [False, True])
def test_the_roster_and_squid_conf(declared, system, roster, config, is_upgrade):
    stored, gate = golden.opened(store.FORMAT, roster), declared(system)
    planned = converge.plan(gate, stored if is_upgrade else store.Roster(), KEYS, lambda: "sk-unused", ["live"])
    assert planned.roster == stored
    assert planned.roster.entry().text == golden.text(roster)

    # Every port and rule is still there, in its order, and nothing more is allowed.
    before, now = golden.text(config).splitlines(), planned.config.text.splitlines()
    rules, rest = ("http_port", "acl", "http_access", "request_header", "cache_peer"), iter(now)
    assert [line for line in before if line.startswith(rules) and line not in rest] == []
    assert [line for line in now if line.startswith(("http_port", "http_access allow")) and line not in before] == []


def test_the_keys_and_the_names(declared):
    planned = converge.plan(declared("linux"), store.Roster(), KEYS, pytest.fail)
    texts = {str(entry.path): entry.text for entry in planned.files}
    assert texts["/var/lib/keyless/gate/keys/alpha.json"] == golden.text("gate-key.json")
    assert texts["/var/lib/keyless/gate/keys/_manager.json"] == golden.text("gate-manager-key.json")
    assert texts["/etc/keyless/sandbox-names"] == golden.text("sandbox-names.txt")


def test_a_stored_key_is_kept_for_its_own_alias_alone(monkeypatch):
    monkeypatch.setattr(store, "KEYS", golden.DIRECTORY)
    assert store.load_key("gate-key", "default/laptop/alpha") == KEYS["alpha"]
    assert store.load_key("gate-key", "default/other/alpha") is None


def test_the_log_and_the_probes_in_it(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "STATE", tmp_path)
    runs = golden.opened(decisions.FORMAT, "gate-probes.json")
    for run in runs:
        decisions.note_probe_run("alpha", run)
    assert (tmp_path / "probes/alpha.json").read_text() == golden.text("gate-probes.json")

    logged = [decisions.parse(line) for line in golden.text("gate-decisions.txt").splitlines()]
    own = [each for each in logged if not any(run.explains(each) for run in runs)]
    assert [(each.allowed, each.reason, each.action, each.target, each.status) for each in own] == [
        (True, "allowed", "POST", "/v1/chat/completions", 200),
        (True, "allowed", "CONNECT", "web.test:443", 200),
        (False, "unlisted_host", "GET", "unlisted.test:80", 403),
    ]


@pytest.mark.parametrize(
    ("name", "alphas_update"),
    [("litellm-keys.json", {"aliases": {"claude-sonnet-4-6": "claude-test"}}), ("later/litellm-keys.json", {})],
)
def test_the_proxys_keys_stay_with_their_spend(monkeypatch, name, alphas_update):
    monkeypatch.setattr(store, "load_key", lambda sandbox, _alias: KEYS[sandbox])
    unset = dict.fromkeys(key_options.KEY_OPTIONS)
    asked = [key_options.parse_key({**unset, **one}, one) for one in keys.aggregate(golden.linux().host, ())]
    plans = planner.plan(asked, [Key(row) for row in json.loads(golden.text(name))["keys"]], "default/laptop/")
    assert all(each.kept and not each.surplus for each in plans)
    assert [each.update() for each in plans] == [alphas_update, {}, {}, {}]
    assert plans[0].kept.row["spend"] == 0.02


def test_a_rotation_that_was_cut_short_is_finished():
    new, old = map(Key, json.loads(golden.text("litellm-keys-in-rotation.json")))
    (plan,) = planner.plan([key_options.Wanted("build")], [new, old])
    assert (plan.action, plan.kept, plan.surplus) == ("healed", new, [old])
    assert plan.handover(new.time("created_at"))["metadata"] == new.row["metadata"]
