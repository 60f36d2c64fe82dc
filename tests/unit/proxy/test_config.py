import json

import pytest
import yaml
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import config
from ansible_collections.keyless.sandbox.plugins.plugin_utils._proxy_settings import read_proxy


def models(*entries):
    settings = read_proxy({"keyless_proxy_models": entries})
    assert settings.problems == []
    return settings.models


def model_list(*entries):
    return yaml.safe_load(config.litellm_config(models(*entries)))["model_list"]


@pytest.mark.parametrize("name", ["no", "null", "1.10", "@cf/a:b", "2026-01-01"])
def test_a_name_stays_text(name):
    assert model_list({"name": name, "provider": "ollama"})[0]["model_name"] == name


@pytest.mark.parametrize("price", [10, 0.0375, 1234.5678])
def test_a_price_is_a_number_per_token(price):
    (entry,) = model_list({"name": "m", "provider": "ollama", "price": {"input": price, "output": 0}})
    assert entry["litellm_params"]["input_cost_per_token"] == pytest.approx(price / 1e6, rel=1e-9)
    assert entry["litellm_params"]["output_cost_per_token"] == 0


@pytest.mark.parametrize(("given", "tokens"), [({}, 65536), ({"context": 8192}, 8192), ({"context": "32768"}, 32768)])
def test_ollama_is_told_the_context(given, tokens):
    ollama, other = model_list(
        {"name": "m", "provider": "ollama", **given}, {"name": "n", "provider": "openai", "api_key": "k", **given}
    )
    assert (ollama["litellm_params"]["num_ctx"], "num_ctx" in other["litellm_params"]) == (tokens, False)


@pytest.mark.parametrize("context", [0, 64, -1, "64k", 1.5, True, [8192]])
def test_a_context_that_is_no_number_of_tokens_is_refused(context):
    (problem,) = read_proxy({"keyless_proxy_models": {"name": "m", "provider": "ollama", "context": context}}).problems
    assert "context" in problem
    assert "whole number of tokens" in problem


def test_no_models_is_an_empty_list():
    assert model_list() == []


def test_keys_go_to_the_environment_under_names_that_pass_through_routes_do_not_read():
    entries = [{"name": name, "provider": name, "api_key": f'$"\\{name}-SECRET'} for name in ("anthropic", "openai")]
    environment = json.loads(config.environment(models(*entries), "master", "salt", "url", "engine"))
    assert "SECRET" not in config.litellm_config(models(*entries))
    assert not any(name.endswith("_API_KEY") for name in environment)
    references = [entry["litellm_params"]["api_key"].removeprefix("os.environ/") for entry in model_list(*entries)]
    assert [environment[name] for name in references] == [entry["api_key"] for entry in entries]
