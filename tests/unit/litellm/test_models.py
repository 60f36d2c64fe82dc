from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm import retirement
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.litellm.models import Models, own_names

REPLY = {
    "deprecated": [{"model_name": "old", "litellm_model": "x-1", "deprecation_date": "2020-01-01"}],
    "imminent": [
        {"model_name": "x-2", "litellm_model": "x-2", "deprecation_date": "2020-03-01", "successor_model": "x-3"}
    ],
    "upcoming": [{"model_name": "x-3", "litellm_model": "x-3", "deprecation_date": "2022-01-01"}],
}


def test_a_key_is_warned_of_those_of_its_models_that_are_retired_or_about_to_be():
    models = Models(["old", "x-2", "x-3"], groups={"team": ["x-2"]}, retiring=retirement.warnings(REPLY))
    retired, imminent = models.warnings(["all-proxy-models"])
    assert retired.startswith("The model old (x-1) was retired on 2020-01-01")
    assert imminent.startswith("The model x-2 will be retired on 2020-03-01")
    assert imminent.endswith("in its place, such as x-3.")
    assert (models.warnings(["team"]), models.warnings(["x-3"])) == ([imminent], [])


def test_an_own_name_is_reported_only_where_it_is_certain_and_differs():
    served = [
        *[("alias", "anthropic/x-1"), ("alias", "x-1")],
        *[("mixed", "openai/x-1"), ("mixed", "openai/x-2")],
        *[("x-3", "gemini/x-3"), ("ollama/*", "ollama_chat/*")],
    ]
    deployments = [{"model_name": name, "litellm_params": {"model": model}} for name, model in served]
    assert own_names(deployments) == {"alias": "x-1"}
