import dataclasses
import subprocess

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.workstation import planning
from ansible_collections.keyless.sandbox.plugins.module_utils._base import files
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import agent_setup, sources
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.services.spec import Service
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration import role_input

from tests.support.declaration import PROXY

AWKWARD = "a b'c\"d$(id)`id`\\ %n ; #é"


def launch(**fields):
    variables = {"sandboxes": [{"name": "alpha", **fields}], **PROXY}
    given = role_input.for_host("laptop", {"proxy_hosts": ["laptop"]}, lambda _host: variables)
    (sandbox,) = given["sandboxes"]
    return planning.wanted(sandbox, given["secrets"]["alpha"], sources.survey([sandbox]), (900, 900)).launch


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
    assert planning.takes_something_away(launch(**more), launch(**less))
    assert not planning.takes_something_away(launch(**less), launch(**more))


def test_a_diff_names_secrets_without_their_values():
    assert "hunter2" not in str(launch(secrets={"GH_TOKEN": "hunter2"}).summary())
    assert launch(secrets={"GH_TOKEN": "hunter2"}).summary()["secrets"] == ["GH_TOKEN"]


def test_git_reads_the_author_as_typed_and_offers_a_token_to_its_forge_only(tmp_path):
    (tmp_path / "config").write_text(agent_setup.gitconfig({"name": AWKWARD, "email": "a@b"}, ["GH_TOKEN"]))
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


def test_stored_state_of_another_format_is_refused(tmp_path):
    state = dataclasses.asdict(launch())
    (tmp_path / "state").write_text(files.dump_state(state, 1))
    assert files.load_state(tmp_path / "state", 1) == state
    with pytest.raises(KeylessError, match="has format 1"):
        files.load_state(tmp_path / "state", 2)
