"""The provider keys that a run takes from the host, because the inventory has none at hand."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from dataclasses import replace

from .._base import files
from .._base.errors import KeylessError
from . import config, layout
from .settings import Model

# A model in the config.yaml of release 0.1.0, which numbered the keys' variables.
_NUMBERED = re.compile(
    r'- model_name: "(?P<name>.*)"\s+litellm_params:\s+model: "(?P<provider>\w+)/.*"\s+'
    r'(api_base: (?P<base>".*")\s+)?api_key: "os\.environ/(?P<variable>KEYLESS_MODEL_\d+_KEY)"'
)


def filled_in(models: Sequence[Model]) -> list[Model]:
    if not any(map(_is_kept, models)):
        return list(models)
    return fill(models, files.read_text(layout.ENVIRONMENT) or "{}", files.read_text(layout.LITELLM_CONFIG) or "")


def fill(models: Sequence[Model], environment: str, litellm_config: str) -> list[Model]:
    """`models`, each with its key, from the text of the two files that the last run wrote."""
    stored = _stored(environment, litellm_config)
    missing = [model.name for model in models if _is_kept(model) and not stored.get(config.key_variable(model))]
    if missing:
        raise KeylessError(
            f"keyless_proxy_models: api_key is empty for {', '.join(missing)}, and this host has no key to keep. "
            "Give the key for this run: if api_key reads an environment variable, such as ANTHROPIC_API_KEY, set it. "
            "A stored key is kept only while the model's name, provider and api_base stay the same."
        )
    return [replace(one, api_key=stored[config.key_variable(one)]) if _is_kept(one) else one for one in models]


def _is_kept(model: Model) -> bool:
    return model.keep_key and not model.api_key


def _stored(environment: str, litellm_config: str) -> dict[str, str]:
    try:
        variables = dict(json.loads(environment))
    except (ValueError, TypeError) as error:
        raise KeylessError(f"{layout.ENVIRONMENT} is damaged. Give every api_key for this run.") from error
    providers = {theirs: ours for ours, theirs in config.LITELLM_PROVIDERS.items()}
    for found in _NUMBERED.finditer(litellm_config):
        base = json.loads(found["base"] or '""')
        model = Model(found["name"], providers.get(found["provider"], ""), "", api_base=base)
        variables.setdefault(config.key_variable(model), variables.get(found["variable"], ""))
    return variables
