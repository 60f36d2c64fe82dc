import json
import os
import platform
import tempfile
from functools import partial
from pathlib import Path

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.claude_settings import location

from tests.support.in_process import call_module

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting for another account needs root")


@pytest.fixture
def file(tmp_path):
    return tmp_path / "settings.json"


@pytest.fixture
def run(file):
    return partial(call_module, "claude_code_settings", dest=str(file))


def load(file):
    return json.loads(file.read_bytes())


def snapshot(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_check_mode_predicts_each_step_and_absent_leaves_nothing(run, tmp_path):
    for options in ({"hosts": ["a.example"]}, {"hosts": ["b.example"], "deny_read": ["~/.ssh"]}, {"state": "absent"}):
        before = snapshot(tmp_path)
        predicted = run(check=True, **options)
        assert predicted["changed"]
        assert snapshot(tmp_path) == before
        assert run(**options) == predicted
        assert not run(**options)["changed"]
    assert snapshot(tmp_path) == {}


@pytest.mark.parametrize(("scope", "mode"), [("user", 0o600), ("managed", 0o644)])
def test_it_fails_closed(run, file, scope, mode):
    run(scope=scope, hosts=None)
    sandbox = load(file)["sandbox"]
    assert sandbox["enabled"] is sandbox["failIfUnavailable"] is sandbox["network"]["strictAllowlist"] is True
    assert sandbox["allowUnsandboxedCommands"] is False
    assert sandbox["network"].get("allowManagedDomainsOnly", False) is (scope == "managed")
    assert sandbox["filesystem"].get("allowManagedReadPathsOnly", False) is (scope == "managed")
    assert file.stat().st_mode & 0o777 == mode


def test_what_the_user_had_or_adds_later_is_kept(run, file):
    file.write_text('{"sandbox": {"enabled": false, "network": {"allowedDomains": ["own.example"]}}}')
    run(hosts=["own.example", "ours.example"])
    edited = load(file)
    edited["sandbox"]["network"]["allowedDomains"].append("later.example")
    edited["sandbox"]["failIfUnavailable"] = False
    file.write_text(json.dumps({**edited, "theme": "dark"}))
    run(state="absent")
    network = {"allowedDomains": ["own.example", "later.example"]}
    assert load(file) == {
        "sandbox": {"enabled": False, "network": network, "failIfUnavailable": False},
        "theme": "dark",
    }


@pytest.mark.parametrize(
    "saved",
    [
        b'\xef\xbb\xbf{\r\n\t"z": "caf\xc3\xa9",\r\n\t"a": 1.5\r\n}\r\n',
        b'{\n    "half": "\\ud83d",\n    "sandbox": {}\n}',
    ],
)
def test_a_file_keeps_its_style(run, file, saved):
    file.write_bytes(saved)
    run(hosts=["a.example"])
    assert load(file)["sandbox"]["enabled"]
    assert file.read_bytes().startswith(saved[:16])
    run(state="absent")
    assert file.read_bytes() == saved


@pytest.mark.parametrize("saved", [b"", b" \r\n", b"\xef\xbb\xbf"])
def test_an_empty_file_is_taken_and_not_removed(run, file, saved):
    file.write_bytes(saved)
    assert not run(state="absent")["changed"]
    assert run()["changed"]
    run(state="absent")
    assert load(file) == {}


@pytest.mark.parametrize(
    ("saved", "cause"),
    [
        (b'{\n"key": "hunter2",,\n}', "line 2"),
        (b"// note\n{}", "comments"),
        (b"[]", "JSON object"),
        (b'{"a": 1, "a": 2}', "twice"),
        (b'{"a": [1], "a": [true]}', "twice"),
        (b'{"a": NaN}', "NaN"),
        ("{}".encode("utf-16"), "UTF-8"),
        (b'{"sandbox": true}', "`sandbox` is not"),
        (b'{"sandbox": {"network": {"allowedDomains": "a.example"}}}', "allowedDomains` is not"),
    ],
)
def test_a_file_that_does_not_parse_is_left_alone(run, file, saved, cause):
    file.write_bytes(saved)
    result = run(hosts=["a.example"])
    assert result["failed"]
    assert str(file) in result["msg"]
    assert cause in result["msg"]
    assert "hunter2" not in str(result)
    assert snapshot(file.parent) == {file: saved}


@pytest.mark.parametrize("ledger", ["{", '{"format": 2}', '{"format": 1, "items": 5}'])
def test_a_ledger_that_cannot_be_read_stops_the_run(run, file, ledger):
    file.with_name(".settings.json.keyless").write_text(ledger)
    assert ".settings.json.keyless" in run()["msg"]
    assert not file.exists()


def test_the_diff_holds_no_other_setting(run, file):
    file.write_text('{"env": {"ANTHROPIC_API_KEY": "hunter2"}}')
    result = run(hosts=["a.example"])
    assert "a.example" in result["diff"][0]["after"]
    assert "hunter2" not in str(result)
    assert load(file)["env"] == {"ANTHROPIC_API_KEY": "hunter2"}


def test_the_users_own_openings_and_misplaced_keys_are_reported(run, file):
    assert run(hosts=["a.example"])["warnings"] == []
    file.write_text('{"sandbox": {"excludedCommands": ["docker"], "allowManagedDomainsOnly": true}}')
    opening, misplaced = run(hosts=["a.example"])["warnings"]
    assert "excludedCommands" in opening
    assert "belongs in `sandbox.network`" in misplaced


@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_a_linked_dotfile_stays_linked(run, file, tmp_path, link):
    target = tmp_path / "dotfiles" / "claude.json"
    target.parent.mkdir()
    target.write_text("{}\n")
    target.chmod(0o640)
    link(target, file)
    run()
    assert load(target)["sandbox"]["enabled"]
    run(state="absent")
    assert file.samefile(target)
    assert snapshot(target.parent) == {target: b"{}\n"}
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_broken_link_is_reported(run, file):
    file.symlink_to("gone")
    assert "does not exist" in run()["msg"]


@pytest.fixture
def their_home():
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        os.chown(directory, 4321, 4321)
        yield Path(directory)


@as_root
def test_root_keeps_the_owner(run, their_home):
    file = their_home / ".claude" / "settings.json"
    run(dest=str(file))
    assert {(path.stat().st_uid, path.stat().st_gid) for path in their_home.rglob("*")} == {(4321, 4321)}
    os.chown(file, 4321, 99)
    assert run(dest=str(file), hosts=["a.example"])["changed"]
    assert (file.stat().st_uid, file.stat().st_gid) == (4321, 99)
    assert os.geteuid() == 0


@as_root
def test_root_does_not_lend_its_rights_to_a_users_link(run, their_home):
    with tempfile.NamedTemporaryFile(dir="/tmp") as roots:
        os.chmod(roots.name, 0o644)
        (their_home / "settings.json").symlink_to(roots.name)
        for check in (True, False):
            assert "cannot write" in run(dest=str(their_home / "settings.json"), check=check)["msg"]
        assert roots.read() == b""


def test_platforms(run, monkeypatch):
    for system, directory in (("Darwin", "/Library/Application Support/ClaudeCode"), ("Linux", "/etc/claude-code")):
        monkeypatch.setattr(platform, "system", lambda system=system: system)
        assert location.managed_file().parent == Path(directory, "managed-settings.d")
    monkeypatch.setattr(platform, "system", lambda: "FreeBSD")
    assert "macOS and Linux only" in run()["msg"]


def test_accounts(run):
    assert "no account" in run(user="no-such-account")["msg"]
    assert "every account" in run(scope="managed", user="root")["msg"]


def test_a_key_that_is_there_twice_with_one_value_is_kept_once(run, file):
    file.write_text('{"model": "opus", "env": {"A": "1", "B": "2"}, "model": "opus", "env": {"B": "2", "A": "1"}}')
    assert run(hosts=["a.example"])["changed"]
    settings = json.loads(file.read_text())
    assert (settings["model"], settings["env"], file.read_text().count("opus")) == ("opus", {"A": "1", "B": "2"}, 1)
