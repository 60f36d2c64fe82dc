"""Which name an agent is told for its model."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import agent_setup

from tests.support.declaration import as_received, host_with

BEHIND = {"big": "claude-opus-5", "twin": "claude-opus-5", "my-haiku": "small-1", "small-1": "other", "odd": "@cf/x"}
PROXY = {"keyless_proxy_models": [{"name": name, "provider": "echo", "model": own} for name, own in BEHIND.items()]}
EXISTING = {"gate_proxy_url": "http://localhost:4000", "gate_proxy_master_key": "sk-x"}
PLACES = agent_setup.Places("/h", "/w", "/c", "/k", "/t", "/n", "x64", "127.0.0.1", 1, 2)
SYSTEMS = {
    "linux": ("workstations", {"system": "Linux"}),
    "macos": ("workstations", {"system": "Darwin"}),
    "freebsd": ("jail_hosts", {"system": "FreeBSD"}),
}


def own_names(models, **variables):
    read = host_with({"name": "alpha", "models": models}, **{**PROXY, **variables})
    assert read.problems == []
    return read.host.sandboxes[0].own_names


def prepared(system, agent, models):
    group, facts = SYSTEMS[system]
    variables = {"sandboxes": [{"name": "alpha", "agent": agent, "models": models}], "ansible_facts": facts, **PROXY}
    given = as_received("box", {"proxy_hosts": ["box"], group: ["box"]}, variables)
    assert given.problems == []
    return agent_setup.prepare(given.host.sandboxes[0], PLACES)


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_agent_is_told_the_own_name_on_every_system(system):
    assert prepared(system, "claude-code", "big").env["ANTHROPIC_MODEL"] == "claude-opus-5"
    assert prepared(system, "gemini-cli", "big").env["GEMINI_MODEL"] == "claude-opus-5"
    assert 'model="claude-opus-5"' in prepared(system, "codex", "big").files["bin/codex"]


def test_a_family_is_found_by_either_name():
    env = prepared("linux", "claude-code", "odd, my-haiku, big").env
    told = [env[f"ANTHROPIC_DEFAULT_{family}_MODEL"] for family in ("OPUS", "SONNET", "HAIKU")]
    assert told == ["claude-opus-5", "odd", "small-1"]


@pytest.mark.parametrize(
    ("models", "expected"),
    [
        ("twin, big", {"twin": "claude-opus-5"}),
        ("my-haiku", {"my-haiku": "small-1"}),
        ("my-haiku, small-1", {"small-1": "other"}),
        ("odd", {}),
        ("", {}),
    ],
)
def test_a_name_leads_to_one_model_and_a_listed_name_keeps_its_meaning(models, expected):
    assert own_names(models) == expected


def test_for_an_existing_litellm_only_gate_proxy_models_tells():
    assert own_names("big", **EXISTING) == {}
    assert own_names("big, x", **EXISTING, gate_proxy_models={"big": "own", "x": "x", "y": "z"}) == {"big": "own"}
    assert own_names("big", **EXISTING, gate_proxy_models='{"big": "own"}') == {"big": "own"}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({**EXISTING, "gate_proxy_models": ["big"]}, "expected a mapping"),
        ({**EXISTING, "gate_proxy_models": {"big": "claude-*"}}, "the provider's name for one model"),
        ({"gate_proxy_models": {"big": "own"}}, "for gate_proxy_url only"),
    ],
)
def test_a_mistake_in_gate_proxy_models_is_named(variables, cause):
    (problem,) = host_with(**variables).problems
    assert problem.startswith("gate_proxy_models")
    assert cause in problem
