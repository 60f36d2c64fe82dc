"""A workstation's launch files, and what else a sandbox's declaration comes to there."""

import json
import os
import re
from dataclasses import fields, replace
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.seatbelt import provisioner as seatbelt
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.srt.provisioner import SrtProvisioner
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import sessions, store
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._gate import store as gate_store
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Confinement
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import work
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.claude_settings import store as claude
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.claude_settings import wanted

from tests.unit.stored import golden

DRY_RUN = Run(check_mode=True, warn=pytest.fail)


def as_read(launch):
    """Without the fields that only a playbook needs."""
    kept = {each.name: getattr(launch.sandbox, each.name) for each in fields(Confinement)}
    return replace(launch, sandbox=Confinement(**kept))


@pytest.mark.parametrize(
    ("name", "sandbox", "origin", "with_own_names"),
    [
        ("srt-sandbox.json", "alpha", "origin.json", False),
        ("later/srt-sandbox.json", "alpha", "origin.json", True),
        ("srt-bare-sandbox.json", "bare", "origin-without-clone.json", True),
        ("srt-rw-sandbox.json", "live", "origin-without-clone.json", True),
        ("srt-stopped-sandbox.json", "parked", "origin-without-clone.json", True),
    ],
)
def test_on_linux(survey, name, sandbox, origin, with_own_names):
    declared, stored = golden.linux(), golden.opened(store.FORMAT, name)
    one = golden.sandbox(declared, sandbox)
    one = one if with_own_names else replace(one, own_names={})
    fit = SrtProvisioner(declared.host, DRY_RUN).settings(one, survey(one, 1001), stored.owner)
    launch, seeds = golden.as_released(fit.launch, stored), golden.opened(work.FORMAT, origin).home_files
    assert stored == as_read(launch) and stored.entry().text == launch.entry().text
    assert golden.without_new_fields(launch, name) == golden.text(name)
    assert stored.entry().path == Path(f"/etc/keyless/sandboxes/{sandbox}/launch.json")
    assert golden.only(fit.seeds, seeds) == seeds
    assert "dummy-git-token" not in repr(stored)


@pytest.fixture
def on_a_mac(monkeypatch, survey):
    monkeypatch.setattr(os.path, "realpath", lambda path, **_: re.sub("^/(etc|var)/", r"/private/\1/", str(path)))
    monkeypatch.setattr(sessions, "DIRECTORY", Path("/var/run/keyless") / sessions.DIRECTORY.name)
    monkeypatch.setattr(seatbelt, "_developer_tools", lambda: "/Library/Developer/CommandLineTools")
    monkeypatch.setattr(seatbelt, "_sdk", lambda _tools: {})
    monkeypatch.setattr(seatbelt, "_require_reachable", lambda *_: None)
    monkeypatch.setattr(seatbelt.homebrew, "prefix", lambda: Path("/opt/homebrew"))
    monkeypatch.setattr(gate_store, "load_roster", gate_store.Roster)
    monkeypatch.setattr(store.SETTINGS, "load", lambda _name: None)

    def fit(backend, **changes):
        host = golden.macos(backend, **changes).host
        (one,) = host.sandboxes
        return seatbelt.SeatbeltProvisioner(host, DRY_RUN).settings(one, survey(one, 501), (501, 50))

    return fit


@pytest.mark.parametrize(
    ("name", "backend", "tls_trust"),
    [("later/seatbelt-sandbox.json", "seatbelt", True), ("later/srt-on-macos-sandbox.json", "srt", False)],
)
def test_on_a_mac(on_a_mac, name, backend, tls_trust):
    launch, stored = on_a_mac(backend, tls_trust=tls_trust).launch, golden.opened(store.FORMAT, name)
    launch = golden.as_released(launch, stored)
    assert stored == as_read(launch) and stored.entry().text == launch.entry().text
    assert golden.without_new_fields(launch, name) == golden.text(name)


@pytest.mark.parametrize(
    ("name", "backend"), [("seatbelt-sandbox.json", "seatbelt"), ("srt-on-macos-sandbox.json", "srt")]
)
def test_the_first_release_on_a_mac_lacks_only_java_and_tls_trust(on_a_mac, name, backend):
    launch, stored = on_a_mac(backend).launch, golden.opened(store.FORMAT, name)
    launch = golden.as_released(launch, stored)
    path = launch.env["PATH"].replace(":/opt/homebrew/opt/openjdk/bin", "")
    assert stored == replace(as_read(launch), env={**launch.env, "PATH": path})
    assert golden.without_new_fields(stored, name).replace('    "tls_trust": false,\n', "") == golden.text(name)


def test_the_seatbelt_profile(on_a_mac):
    (profile,) = (each for each in on_a_mac("seatbelt").entries if each.path.name == "profile.sb")
    # The command's code now lies behind a link, which a run switches while a sandbox keeps its profile.
    stored = golden.text("seatbelt-profile.sb").replace("/opt/keyless/lib/keyless/_inside", "/opt/keyless/lib")
    assert profile.text == re.sub(r'\n +\(literal "/opt/keyless/lib(/keyless)?"\)', "", stored)


def test_claude_codes_settings_are_made_kept_and_taken_back(tmp_path):
    path, own = tmp_path / "settings.json", {"model": "opus", "sandbox": {"enabled": False}}
    own["permissions"] = {"deny": ["Bash(rm *)"]}
    path.write_text(json.dumps(own, indent=2) + "\n")
    (options,) = golden.linux().claude_code
    settings = wanted.from_options(options, managed=False)

    claude.apply(claude.plan(claude.observe(path), settings), private=True)
    assert path.read_text() == golden.text("claude-settings.json")
    assert claude.ledger_path(path).read_text() == golden.text("claude-settings-ledger.json")
    assert not claude.plan(claude.observe(path), settings).changed
    assert json.loads(claude.plan(claude.observe(path), wanted.NOTHING).text) == own
