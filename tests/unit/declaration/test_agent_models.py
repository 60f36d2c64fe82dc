"""What an agent is told of its model's context, and which further names its key answers to."""

import json

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import agent_setup

from tests.support.declaration import as_received, host_with
from tests.unit.declaration.test_own_names import EXISTING, PLACES, SYSTEMS


def model(name, provider, **more):
    return {"name": name, "provider": provider, "api_key": "k", "api_base": "http://localhost:1", "free": True, **more}


def declared(agent, *models, system="linux", **fields):
    group, facts = SYSTEMS[system]
    sandbox = {"name": "alpha", "agent": agent, "models": [each["name"] for each in models], **fields}
    variables = {"sandboxes": [sandbox], "ansible_facts": facts, "keyless_proxy_models": list(models)}
    return as_received("box", {"proxy_hosts": ["box"], group: ["box"]}, variables)


def told(agent, *models, **options):
    read = declared(agent, *models, **options)
    assert read.problems == []
    setup = agent_setup.prepare(read.host.sandboxes[0], PLACES)
    assert "$model" not in str(setup)
    if agent == "claude-code":
        return setup.env.get("CLAUDE_CODE_MAX_CONTEXT_TOKENS")
    if agent == "codex":
        return setup.files["bin/codex"].partition("model_context_window=")[2].partition(" ")[0] or None
    return json.loads(setup.home_files[".gemini/settings.json"]).get("model")


@pytest.mark.parametrize("system", SYSTEMS)
def test_every_agent_is_told_ollamas_context_on_every_system(system):
    local = model("m", "ollama")
    assert told("claude-code", local, system=system) == told("codex", local, system=system) == "65536"
    assert told("gemini-cli", local, system=system) == {"compressionThreshold": "0.0312"}


@pytest.mark.parametrize(
    ("agent", "vendor"), [("claude-code", "anthropic"), ("codex", "openai"), ("gemini-cli", "gemini")]
)
def test_of_its_own_vendors_model_an_agent_is_told_only_a_declared_context(agent, vendor):
    assert told(agent, model("m", vendor), model("second", "ollama")) is None
    assert told(agent, model("m", vendor, context=65536)) == told(agent, model("m", "ollama"))


def test_the_sandboxs_own_variable_wins():
    assert told("claude-code", model("m", "ollama"), env={"CLAUDE_CODE_MAX_CONTEXT_TOKENS": "50000"}) == "50000"


@pytest.mark.parametrize(("agent", "least"), [("claude-code", 32000), ("codex", 16000), ("gemini-cli", 32000)])
def test_a_context_that_the_agents_prompt_would_fill_is_refused(agent, least):
    small = model("m", "ollama", context=least - 1)
    (problem,) = declared(agent, small).problems
    assert f"'m' has a context of {least - 1} tokens, and {agent} needs {least}" in problem
    assert declared(agent, model("m", "ollama", context=least)).problems == []
    assert declared(agent, model("big", "ollama"), small).problems == []
    assert declared(agent, small, state="absent").problems == declared("deno", small).problems == []


def aliases(*models, agent="gemini-cli"):
    return declared(agent, *models).host.sandboxes[0].model_aliases


def test_gemini_clis_fixed_names_lead_only_to_listed_models():
    found = aliases(model("big", "anthropic"), model("other", "openai"))
    assert {"gemini-3.1-pro-preview-customtools", "gemini-3.8-flash", "gemini-3.5-flash-lite"} <= set(found)
    assert set(found.values()) == {"big"}
    assert aliases(model("big", "anthropic"), agent="claude-code") == aliases() == {}


def test_a_rewritten_name_leads_back_to_its_model_and_a_listed_one_keeps_its_meaning():
    lite, older = model("gemini-3.5-flash-lite", "gemini"), model("quick", "gemini", model="gemini-3.5-flash")
    found = aliases(lite, older, model("my-pro", "anthropic"))
    assert (found["gemini-3.8-flash"], found["gemini-3.1-pro-preview-customtools"]) == ("quick", "my-pro")
    assert "gemini-3.5-flash-lite" not in found


def test_on_an_existing_litellm_the_fixed_names_work_and_no_context_is_known():
    (sandbox,) = host_with({"name": "alpha", "agent": "gemini-cli", "models": "big"}, **EXISTING).host.sandboxes
    assert (sandbox.model_aliases["gemini-3.8-flash"], sandbox.context) == ("big", None)
