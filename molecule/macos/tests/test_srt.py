"""The simulated Mac after a change to srt. By its name it runs after the tests that need Seatbelt."""

import json
import subprocess

import pytest

from tests.support.macos.commands import STATE
from tests.support.macos.deployment import (
    CONFIG,
    LIVE,
    NODE,
    SRT,
    TRUST_SERVICE,
    WITHDRAWN,
    gate_ports,
    inside,
    is_running,
    play,
    session,
    verdicts,
)
from tests.support.sbpl import Profile, audit


@pytest.fixture(scope="module")
def changed_to_srt():
    """Returns a daemon that a killed launcher had left before the change."""
    with session("site") as (launcher, daemon):
        launcher.kill()
        launcher.wait()
        assert is_running(daemon)
        play("site", "--tags=sandboxes", "-e", WITHDRAWN, "-e", "workstation_sandbox_backend=srt")
    return daemon


def test_changing_to_srt_ends_what_a_killed_launcher_left(changed_to_srt):
    assert not is_running(changed_to_srt)
    assert not (CONFIG / "site/profile.sb").exists()


@pytest.mark.parametrize("name", ["site", "live", "idle"])
@pytest.mark.usefixtures("changed_to_srt")
def test_srts_own_schema_drops_none_of_its_settings(name):
    script = f"""
        import {{ SandboxRuntimeConfigSchema }} from "{SRT}/dist/sandbox/sandbox-config.js";
        console.log(JSON.stringify(SandboxRuntimeConfigSchema.parse(JSON.parse(process.argv[1]))));
    """
    text = (CONFIG / name / "srt.json").read_text()
    parsed = subprocess.run([NODE, "--input-type=module", "-e", script, text], capture_output=True, check=True)
    assert json.loads(parsed.stdout) == json.loads(text)


@pytest.mark.usefixtures("changed_to_srt")
def test_the_profile_that_srt_writes_leaves_open_only_what_the_guide_lists():
    text, _parameters = json.loads((STATE / f"profile-{inside('live', 'id -g')}.json").read_text())
    assert sorted(audit.open_routes(Profile(text), "/Users/me", LIVE, gate_ports("live")[1])) == [
        *("environment by process info", "hard links", "keychain", "nvram", "other programs", "other terminals"),
        *("read-only descriptors", "terminal injection", "udp"),
    ]
    assert Profile(text).allows("file-write-create", path=f"{LIVE}/new.py")
    assert not Profile(text).allows("file-write-create", path="/private/tmp/claude/new.py")


@pytest.mark.parametrize(("name", "has_it"), [("site", True), ("live", False)])
@pytest.mark.usefixtures("changed_to_srt")
def test_srt_opens_the_trust_service_only_when_asked(name, has_it):
    text, _parameters = json.loads((STATE / f"profile-{inside(name, 'id -g')}.json").read_text())
    assert Profile(text).allows("mach-lookup", name=TRUST_SERVICE) is has_it


@pytest.mark.usefixtures("changed_to_srt")
def test_verify_reports_what_srt_leaves_open():
    status, results = verdicts("live")
    assert {check: result for (_name, check), result in results.items() if result != "pass"} == dict.fromkeys(
        ["the Keychain", "applications and the clipboard", "other terminals", "other processes' environment"], "open"
    )
    assert status == 0
