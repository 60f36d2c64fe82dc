import json
import subprocess

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.srt.backend import Srt
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import store
from ansible_collections.keyless.sandbox.plugins.module_utils._base import state
from ansible_collections.keyless.sandbox.plugins.module_utils._base.changes import Run
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Author, Confinement
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import git_setup, sources
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.lifecycle import Lifecycle
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.plan import loses_something
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services.spec import Service

from tests.support.declaration import declared, host_with

AWKWARD = "a b'c\"d$(id)`id`\\ %n ; #é"


def fit(**fields):
    sandbox, site = declared(**fields), Srt().provisioner(host_with().host, Run(True, pytest.fail))
    return site.settings(sandbox, sources.survey([sandbox]), (900, 900))


def launch(**fields):
    """As the next run finds it."""
    return store.FORMAT.parse(fit(**fields).launch.entry().text, "launch.json")


def test_claude_codes_families_map_to_allowed_models():
    env = launch(models="claude-sonnet, claude-haiku").env
    mapped = [env[f"ANTHROPIC_DEFAULT_{family}_MODEL"] for family in ("OPUS", "SONNET", "HAIKU")]
    assert mapped == ["claude-sonnet", "claude-sonnet", "claude-haiku"]


@pytest.mark.parametrize(
    ("less", "more"),
    [
        ({}, {"mounts": "/srv/docs"}),
        ({"mounts": "/srv/docs"}, {"mounts": {"src": "/srv/docs", "mode": "rw"}}),
        ({}, {"secrets": {"GH_TOKEN": "x"}}),
        ({"limits": {"memory": "1G"}}, {"limits": {"memory": "2G"}}),
        ({"limits": {"processes": 90}}, {}),
        ({"state": "stopped"}, {}),
    ],
)
def test_sessions_end_when_something_is_withdrawn_and_not_when_it_is_granted(less, more):
    assert loses_something(launch(**more).sandbox, declared(**less))
    assert not loses_something(launch(**less).sandbox, declared(**more))


def test_a_diff_names_secrets_without_their_values(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "CONFIG", tmp_path)
    diffs = Lifecycle(Srt(), host_with().host, Run(True, pytest.fail))._diffs(fit(secrets={"GH_TOKEN": "hunter2"}))
    assert "hunter2" not in str(diffs)
    assert json.loads(diffs[0]["after"])["secrets"] == ["GH_TOKEN"]


def test_git_reads_the_author_as_typed_and_offers_a_token_to_its_forge_only(tmp_path):
    sandbox = Confinement(git=Author(AWKWARD, "a@b"), secrets={"GH_TOKEN": "another"})
    (tmp_path / "config").write_text(git_setup.gitconfig(sandbox))
    env = {"GIT_CONFIG_SYSTEM": str(tmp_path / "config"), "GH_TOKEN": AWKWARD, "GIT_TERMINAL_PROMPT": "0"}

    def git(*words, stdin=""):
        return subprocess.run(
            ["git", *words], input=stdin, env=env, cwd=tmp_path, capture_output=True, text=True
        ).stdout

    assert git("config", "user.name") == AWKWARD + "\n"
    assert f"password={AWKWARD}\n" in git("credential", "fill", stdin="url=https://github.com/a\n")
    assert git("credential", "fill", stdin="url=https://example.org/a\n") == ""


def test_a_services_words_stay_text():
    service = Service("keyless-x", ["sh", "-c", 'printf "%s|%s" "$0" "$X"', AWKWARD], environment={"X": AWKWARD})
    assert subprocess.check_output(["sh", "-c", service.script_entry().text], text=True) == f"{AWKWARD}|{AWKWARD}"


def test_stored_state_of_a_newer_format_is_refused(tmp_path):
    path, first, second = tmp_path / "state", state.Format(dict, dict), state.Format(dict, dict, dict)
    path.write_text(second.text({"name": "alpha"}))
    assert second.load(path) == {"name": "alpha"}
    with pytest.raises(KeylessError, match="has format 2"):
        first.load(path)
