import json

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._base.errors import KeylessError
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy import config, kept_keys
from ansible_collections.keyless.sandbox.plugins.plugin_utils._proxy_settings import read_proxy

CLAUDE = {"name": "claude", "provider": "anthropic", "keep_key": True}
HOSTED = {"name": "hosted", "provider": "openai_compatible", "api_base": "https://a.example/v1", "keep_key": True}
LOCAL = {"name": "local", "provider": "ollama"}
# As release 0.1.0 wrote it.
NUMBERED_CONFIG = """\
model_list:
  - model_name: "local"
    litellm_params:
      model: "ollama_chat/local"
      input_cost_per_token: 0.000000000e+00
      output_cost_per_token: 0.000000000e+00
  - model_name: "claude"
    litellm_params:
      model: "anthropic/claude"
      api_key: "os.environ/KEYLESS_MODEL_2_KEY"
  - model_name: "hosted"
    litellm_params:
      model: "custom_openai/hosted"
      api_base: "https://a.example/v1"
      api_key: "os.environ/KEYLESS_MODEL_3_KEY"
"""


def models(*entries):
    settings = read_proxy({"keyless_proxy_models": entries})
    assert settings.problems == []
    return settings.models


@pytest.fixture(params=["present", "numbered"])
def stored(request):
    if request.param == "numbered":
        return json.dumps({"KEYLESS_MODEL_2_KEY": "SECRET-1", "KEYLESS_MODEL_3_KEY": "SECRET-2"}), NUMBERED_CONFIG
    first = models(LOCAL, {**CLAUDE, "api_key": "SECRET-1"}, {**HOSTED, "api_key": "SECRET-2"})
    return config.environment(first, "master", "salt", "url", "engine"), config.litellm_config(first)


def keys(stored, *entries):
    return [model.api_key for model in kept_keys.fill(models(*entries), *stored)]


def test_a_key_follows_its_model_through_a_new_order_and_a_newer_model(stored):
    assert keys(stored, HOSTED, LOCAL, {**CLAUDE, "model": "newer"}) == ["SECRET-2", "", "SECRET-1"]


def test_a_given_key_replaces_the_stored_one(stored):
    assert keys(stored, {**CLAUDE, "api_key": "new"}, HOSTED) == ["new", "SECRET-2"]


def test_a_key_is_dropped_unless_it_is_to_be_kept(stored):
    assert keys(stored, CLAUDE, {**HOSTED, "keep_key": False}) == ["SECRET-1", ""]


@pytest.mark.parametrize("change", [{"name": "other"}, {"provider": "openai"}, {"api_base": "https://b.example"}])
def test_a_key_is_never_sent_anywhere_else(stored, change):
    with pytest.raises(KeylessError, match="no key to keep") as refusal:
        keys(stored, {**CLAUDE, **change})
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize(("environment", "cause"), [("{}", "empty for claude, hosted"), ('{"SECRET', "is damaged")])
def test_a_host_without_the_keys_says_why(environment, cause):
    with pytest.raises(KeylessError, match=cause):
        keys((environment, ""), CLAUDE, LOCAL, HOSTED)
