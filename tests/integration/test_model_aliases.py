"""An agent behaves under a model's alias as under its own name. Only the model provider is a stand-in."""

import json
import re

import pytest

from tests.support import litellm_keys
from tests.support.deployment import ANSWER, changes, chat, inside, key_of, keyless, site
from tests.support.proxy import FORMATS, call, provider_requests, virtual_key

# The alias, the model's own name, and the agent's catalogue entry.
AGENTS = {
    "claude": ("claude-sonnet", "claude-sonnet-4-6", "claude-code"),
    "codex": ("gpt", "gpt-5.5", "codex"),
    "gemini": ("gemini-flash", "gemini-3.8-flash", "gemini-cli"),
}
COMMANDS = {
    "claude": ["claude", "--output-format", "json", "-p"],
    "codex": ["codex", "exec", "--skip-git-repo-check"],
    "gemini": ["gemini", "-p"],
}
SANDBOXES = [
    *({"name": f"{name}-alias", "agent": agent, "models": alias} for name, (alias, _own, agent) in AGENTS.items()),
    *({"name": f"{name}-own", "agent": agent, "models": own} for name, (_alias, own, agent) in AGENTS.items()),
    {"name": "tagged", "agent": "shell", "models": ["tagged-test", "retired-test"]},
]
# Each differs from one session to the next.
SESSION_FIELDS = ("metadata", "client_metadata", "prompt_cache_key", "user", "safety_identifier")
CONVERSATION = ("messages", "input", "contents")


@pytest.fixture(scope="module", autouse=True)
def first_run():
    yield site(*SANDBOXES)
    site(*({"name": sandbox["name"], "state": "absent", "discard": True} for sandbox in SANDBOXES))


def session(agent, sandbox, *options):
    """What the agent printed, and what it asked of the provider."""
    *program, last = COMMANDS[agent]
    with provider_requests() as seen:
        result = keyless("run", sandbox, "--", *program, last, "hello", *options)
    assert (result.returncode, ANSWER in result.stdout) == (0, True), result.stdout + result.stderr
    (request,) = (one for one in seen if "hello" in json.dumps(one["body"]))
    return result, request


def behaviour(request):
    """The prompt, the tools and the settings."""
    body = {name: value for name, value in request["body"].items() if name not in (*SESSION_FIELDS, *CONVERSATION)}
    text = json.dumps([request["path"], request["headers"].get("anthropic-beta"), body], indent=1)
    return re.sub(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|-(alias|own)\b", "", text).splitlines()


def accounts(seen):
    return set(re.findall(r"provider-secret-(\w+)", json.dumps(seen)))


@pytest.fixture(scope="module", params=AGENTS)
def sessions(request):
    agent = request.param
    return agent, {
        "alias": session(agent, f"{agent}-alias"),
        "own": session(agent, f"{agent}-own"),
        "told the alias": session(agent, f"{agent}-alias", "--model", AGENTS[agent][0]),
    }


def test_an_agent_asks_the_same_under_an_alias_as_under_the_own_name(sessions):
    _agent, made = sessions
    assert behaviour(made["alias"][1]) == behaviour(made["own"][1])
    assert behaviour(made["told the alias"][1]) != behaviour(made["own"][1])
    assert [accounts(request) for _result, request in made.values()] == [{"alias"}, {"own"}, {"alias"}]


def test_an_agent_recognises_the_model(sessions):
    agent, made = sessions

    def signs(result, request):
        if agent == "claude":
            (usage,) = json.loads(result.stdout)["modelUsage"].values()
            return [usage["contextWindow"] == 200_000, result.stderr == ""]
        if agent == "codex":
            return ["apply_patch" in [tool.get("name") for tool in request["body"]["tools"]]]
        return ["thinkingLevel" in json.dumps(request["body"]["generationConfig"])]

    assert all(signs(*made["alias"]))
    assert not any(signs(*made["told the alias"]))


def every_route(model):
    yield from (form(model, "hello", stream) for form in FORMATS.values() for stream in (False, True))
    yield "/v1/messages/count_tokens", FORMATS["messages"](model, "hello")[1]
    yield f"/v1beta/models/{model}:countTokens", FORMATS["gemini"](model, "hello")[1]
    if "gpt" in model:
        yield "/v1/responses/compact", FORMATS["responses"](model, "hello")[1]


@pytest.mark.parametrize("agent", AGENTS)
def test_on_every_route_the_own_name_leads_to_the_declared_model_and_not_to_its_namesake(agent):
    alias, own, _entry = AGENTS[agent]
    for by_alias, by_own_name in zip(every_route(alias), every_route(own)):
        outcomes = []
        for request in (by_alias, by_own_name):
            with provider_requests() as seen:
                reply = call(*request, key_of(f"{agent}-alias"))
            outcomes.append((reply.status, accounts(seen)))
        assert outcomes[0] == outcomes[1], by_own_name[0]
        assert outcomes[1] in ((200, {"alias"}), (200, set())), by_own_name[0]


def test_an_own_name_that_the_proxy_does_not_serve_works_on_every_route():
    for request in every_route("library/tiny:1b"):
        reply = call(*request, key_of("tagged"))
        assert reply.status == 200, (request[0], reply.text)


def test_a_sandbox_reaches_only_its_declared_models():
    statuses = {model: chat("claude-alias", model=model)[0] for names in AGENTS.values() for model in names[:2]}
    assert {model for model, status in statuses.items() if status != 403} == {"claude-sonnet", "claude-sonnet-4-6"}
    assert (statuses["claude-sonnet"], statuses["claude-sonnet-4-6"]) == (200, 200)
    assert chat("claude-own", model="claude-sonnet")[0] == 403
    verified = keyless("verify", "claude-alias")
    assert verified.returncode == 0, verified.stdout


def test_an_own_name_in_a_list_does_not_lead_to_its_namesake():
    alias, own, _entry = AGENTS["claude"]
    # With a budget, no list is taken at all.
    with virtual_key(models=[alias], aliases={own: alias}) as key, provider_requests() as seen:
        refused = call(*FORMATS["chat"](f"{own},{own}", "hello"), key)
        allowed = call(*FORMATS["chat"](f"{alias},{alias}", "hello"), key)
    assert (refused.status, allowed.status, accounts(seen)) == (403, 200, {"alias"})


def test_the_guard_judges_the_model_that_a_keys_alias_leads_to():
    request = FORMATS["chat"]("disguised", "hello")
    with virtual_key(max_budget=5, aliases={"disguised": "unpriced-test"}) as key:
        assert "unpriced-test has no known price" in call(*request, key).text
    with virtual_key(max_budget=5, aliases={"disguised": "gpt-test"}) as key:
        assert call(*request, key).status == 200


def test_a_run_warns_of_the_retired_model_only(first_run):
    assert re.findall(r"WARNING\]: The model (\S+) \(gpt-4-turbo\) was retired on 2026-10-23", first_run) == [
        "retired-test"
    ]
    assert "The model claude-test" not in first_run


def test_an_existing_litellm_gets_own_names_once_the_inventory_gives_them():
    existing = {"gate_proxy_url": "http://127.0.0.1:4000", "gate_proxy_master_key": litellm_keys.master_key()}
    output = site(*SANDBOXES, **existing, gate_proxy_models={"claude-sonnet": "claude-sonnet-4-6"})
    (hint,) = re.findall(r"Add them to gate_proxy_models: (.*)", output)
    assert ("gpt-5.5" in hint, "claude-sonnet" in hint) == (True, False)
    assert inside("claude-alias", "echo $ANTHROPIC_MODEL") == "claude-sonnet-4-6\n"
    assert chat("claude-alias", model="claude-sonnet-4-6")[0] == 200
    assert inside("gemini-alias", "echo $GEMINI_MODEL") == "gemini-flash\n"
    assert [chat("codex-alias", model=model)[0] for model in AGENTS["codex"][:2]] == [200, 403]
    assert changes(site(*SANDBOXES)) > 0
    assert chat("codex-alias", model="gpt-5.5")[0] == 200
