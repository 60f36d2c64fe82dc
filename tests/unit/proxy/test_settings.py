import json

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._proxy.settings import Price, Settings
from ansible_collections.keyless.sandbox.plugins.plugin_utils._proxy_settings import VARIABLES, read_proxy
from hypothesis import HealthCheck, given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

CLAUDE = {"name": "claude", "provider": "anthropic", "api_key": "SECRET"}


def read(**values):
    return read_proxy(
        {"inventory_hostname": "mini", **{f"keyless_proxy_{name}": value for name, value in values.items()}}
    )


@pytest.mark.parametrize("empty", [None, "", "  "])
def test_empty_values_mean_the_closed_defaults(empty):
    settings = read(**dict.fromkeys(VARIABLES, empty))
    assert settings == read_proxy({})
    assert (settings.problems, settings.models) == ([], ())
    assert (settings.listen, settings.address, settings.port, settings.tls) == ("127.0.0.1", "127.0.0.1", 4000, False)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"listen": "192.0.2.1", "port": " 4001"}, ("192.0.2.1", "192.0.2.1", 4001, True)),
        ({"listen": "0.0.0.0"}, ("0.0.0.0", "mini", 4000, True)),
        ({"listen": "[::]", "address": "Mini.Example.org.", "tls": "no"}, ("::", "mini.example.org", 4000, False)),
        ({"listen": "localhost", "tls": "True"}, ("127.0.0.1", "127.0.0.1", 4000, True)),
    ],
)
def test_the_endpoint(values, expected):
    settings = read(**values)
    assert (settings.listen, settings.address, settings.port, settings.tls) == expected
    assert settings.problems == []


def test_a_wildcard_is_dialled_at_ansible_host():
    assert read_proxy({"keyless_proxy_listen": "0.0.0.0", "ansible_host": "192.0.2.7"}).address == "192.0.2.7"


@pytest.mark.parametrize("engine", ["auto", "wasm", "WASM"])
def test_the_engine_is_accepted_and_changes_nothing(engine):
    assert read(engine=engine) == read()


def test_removal_needs_no_provider_key():
    models = [{**CLAUDE, "api_key": ""}]
    assert read(models=models, state="absent").problems == []
    assert len(read(models=models, state="absent", discard_database="perhaps").problems) == 1


def test_models_as_people_type_them():
    claude = {**CLAUDE, "provider": "Anthropic", "api_key": "SECRET\n", "price": {"input": "$3", "output": "15"}}
    local = {"name": "mistral:7b", "provider": "ollama", "api_key": None, "api_base": "http://box:11434/"}
    settings = read(models=[claude, local])
    assert settings.problems == []
    first, second = settings.models
    assert (first.api_key, first.price, first.free) == ("SECRET", Price(3, 15), False)
    assert (second.model, second.api_base, second.free) == ("mistral:7b", "http://box:11434", True)
    assert "SECRET" not in repr(settings)


def test_settings_reach_the_host_whole_with_every_secret_under_no_log():
    models = [{"name": "e", "provider": "echo"}, {**CLAUDE, "price": {"input": 3, "output": 15}}]
    settings = read(models=models, database_url="postgres://u:SECRET@h/d", redis_url="redis://:SECRET@h")
    options = json.loads(json.dumps(settings.to_options()))
    assert "SECRET" not in str(options["declaration"])
    assert Settings.from_options(**options) == settings


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"port": 80}, "keyless_proxy_port: write a whole number"),
        ({"port": True}, "keyless_proxy_port"),
        ({"listen": "127.0.0.1:4000"}, "The port goes in keyless_proxy_port"),
        ({"listen": ["127.0.0.1"]}, "one IP address"),
        ({"address": "https://mini"}, "no scheme"),
        ({"address": "0.0.0.0"}, "keyless_proxy_address"),
        ({"address": "a,DNS:b"}, "keyless_proxy_address"),
        ({"tls": "maybe"}, "true or false"),
        ({"state": "absnet"}, "Did you mean 'absent'?"),
        ({"engine": "native"}, "keyless_proxy_engine: that is not a choice. Choose from: auto, wasm."),
        ({"prot": 1}, "Did you mean keyless_proxy_port?"),
        ({"modles": []}, "Did you mean keyless_proxy_models?"),
        ({"database_url": "mysql://u:SECRET@h/d"}, "postgresql://"),
        ({"database_url": "postgresql://u:SECRET@x@h/d"}, "percent-encode"),
        ({"database_url": "postgresql://u:SECRET@h"}, "database's name"),
        ({"models": "SECRET"}, "write a list"),
        ({"models": '[{"api_key": SECRET}]'}, "not valid JSON"),
        ({"models": [{**CLAUDE, "provider": "SECRET"}]}, "not a choice"),
        ({"port": "SECRET"}, "write a whole number"),
        ({"models": ["SECRET"]}, "entry 1: write a mapping"),
        ({"models": [{"provider": "echo"}]}, "entry 1, name: it is missing"),
        ({"models": [CLAUDE, CLAUDE]}, "model claude, name: it is used twice"),
        ({"models": [{**CLAUDE, "name": "all-proxy-models"}]}, "another name"),
        ({"models": [{**CLAUDE, "name": "claude-*"}]}, "Wildcards"),
        ({"models": [{**CLAUDE, "model": "os.environ/LITELLM_MASTER_KEY"}]}, "model claude, model:"),
        ({"models": [{**CLAUDE, "provider": "antropic"}]}, "Did you mean 'anthropic'?"),
        ({"models": [{**CLAUDE, "apibase": "x"}]}, "apibase: there is no such field. Did you mean 'api_base'?"),
        ({"models": [{**CLAUDE, "api_key:SECRET": None}]}, "Did you mean 'api_key'?"),
        ({"models": [{**CLAUDE, "api_key": ""}]}, "api_key: it is missing or empty"),
        ({"models": [{**CLAUDE, "api_key": "", "keep_key": "no"}]}, "add keep_key: true"),
        ({"models": [{**CLAUDE, "keep_key": "SECRET"}]}, "keep_key: write true or false"),
        ({"models": [{"name": "e", "provider": "echo", "keep_key": True}]}, "keep_key: echo calls no provider"),
        ({"models": [{**CLAUDE, "api_key": "SECRET SECRET"}]}, "Copy the key again"),
        ({"models": [{**CLAUDE, "api_base": "https://u:SECRET@h"}]}, "A credential goes in api_key"),
        ({"models": [{**CLAUDE, "provider": "openai_compatible"}]}, "api_base: it is missing"),
        ({"models": [{**CLAUDE, "price": {"input": 1}}]}, "price.output: it is missing"),
        ({"models": [{**CLAUDE, "price": {"input": 1, "output": "nan"}}]}, "price.output: write a number"),
        ({"models": [{**CLAUDE, "price": {"input": 1, "output": 1}, "free": True}]}, "not free"),
    ],
)
def test_a_mistake_gets_one_message_with_a_remedy_and_no_secret(values, expected):
    (problem,) = read(**values).problems
    assert expected in problem
    assert "SECRET" not in problem


FIELDS = st.sampled_from(["name", "provider", "model", "api_key", "api_base", "price", "free", "input", "output"])
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.sampled_from(["echo", "http://[", "::"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS | st.integers(), inner, max_size=5),
)


@hypothesis_settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.dictionaries(st.sampled_from(VARIABLES), ANYTHING))
def test_no_input_raises(values):
    assert all(problem.startswith("keyless_proxy_") for problem in read(**values).problems)
