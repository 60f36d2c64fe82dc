"""One entry of `sandboxes:`, read into the form that every back end receives."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from ...plugin_utils._declaration.catalog import Catalog, package_name, variable_name
from .._base.errors import KeylessError
from .._sandbox.agent_setup import SSH_KEY_SECRET
from . import values
from .durations import check_budget_duration
from .fields import FIELDS
from .read_egress import presets_used, read_egress, source_network
from .read_files import read_mounts, read_workspace
from .read_network import read_direct, read_network
from .reader import Field

PROVIDER_FEATURES = ("client_credentials", "mcp_servers", "remote_media", "web_tools")
STATES = ("present", "stopped", "absent")
DEFAULT_BUDGET = {"usd": 5.0, "per": "1d"}

_MODEL_CREDENTIALS = re.compile(
    r"(ANTHROPIC|OPENAI|GEMINI|GOOGLE|AZURE_OPENAI|CODEX|OPENROUTER|LITELLM)_(API_KEY|AUTH_TOKEN|MASTER_KEY)"
    r"|CLAUDE_CODE_OAUTH_TOKEN"
)
_PERIODS = {"hour": "1h", "hourly": "1h", "day": "1d", "daily": "1d", "week": "1w", "weekly": "1w"} | {
    "month": "1mo",
    "monthly": "1mo",
}
_SHORTHANDS = {"workspace": "src", "budget": "usd", "network": "mode"}
_EMPTY_MEANS_NONE = (
    "toolchains",
    "packages",
    "mounts",
    "egress",
    "models",
    "provider_features",
    "ports",
    "direct",
    "tls_trust",
    "env",
    "secrets",
)

_model_name = values.matching(r"[A-Za-z0-9][A-Za-z0-9._:/@+-]*", "one model's name. List each model")


def merge_defaults(defaults: Mapping[str, Any], entry: Mapping[str, Any]) -> dict[str, Any]:
    """Mappings merge key by key, and anything else replaces the default.

    An empty value is read the closed way: an empty grant is none, and an empty limit keeps the default.
    """
    merged = dict(defaults)
    for name, value in entry.items():
        own, default = _spelled_out(name, value), _spelled_out(name, defaults.get(name))
        if name == "workspace" and (values.is_empty(value) or value == {}):
            value = None
        elif values.is_empty(value) and name not in _EMPTY_MEANS_NONE and name in defaults:
            continue
        elif isinstance(own, Mapping) and isinstance(default, Mapping) and (own or name not in _EMPTY_MEANS_NONE):
            kept = {key for key in default if values.is_empty(own.get(key)) and name not in _EMPTY_MEANS_NONE}
            value = {**default, **{key: item for key, item in own.items() if key not in kept}}
        merged[name] = value
    return merged


def _spelled_out(name: str, value: object) -> object:
    lone = name in _SHORTHANDS and isinstance(value, (str, int, float)) and not values.is_empty(value)
    return {_SHORTHANDS[name]: value} if lone else value


def read_sandbox(field: Field, catalog: Catalog) -> dict[str, Any]:
    field = field.mapping(FIELDS)
    name = field["name"].require(sandbox_name, "name: alpha")
    git = field["git"].mapping(("name", "email"))
    limits = field["limits"].mapping(("memory", "processes", "open_files", "disk"))
    env, secrets = _read_variables(field["env"]), _read_variables(field["secrets"])
    secrets = {name: _as_meant(name, value) for name, value in secrets.items()}
    for both in sorted(env.keys() & secrets.keys()):
        field["env"][both].complain("it is in secrets too. Keep one of the two.")
    for empty in (name for name, value in secrets.items() if not value):
        field["secrets"][empty].complain("it is empty. Give it a value, or remove it.")
    return {
        "name": name,
        "state": field["state"].read(values.one_of(STATES), "present"),
        "discard": field["discard"].read(values.boolean, False),
        "agent": field["agent"].read(values.one_of(catalog.agents), "claude-code"),
        "toolchains": field["toolchains"].each(values.one_of(catalog.toolchains)),
        "packages": field["packages"].each(package_name),
        "workspace": read_workspace(field["workspace"]),
        "mounts": read_mounts(field["mounts"]),
        "egress": [list(rule) for rule in read_egress(field["egress"], catalog.presets)],
        "presets": presets_used(field["egress"], catalog.presets),
        "models": field["models"].each(_model_name),
        "budget": _read_budget(field["budget"]),
        "rpm": field["rpm"].read(_rate),
        "provider_features": sorted(field["provider_features"].each(values.one_of(PROVIDER_FEATURES))),
        "limits": {
            "memory": limits["memory"].read(values.size),
            "processes": limits["processes"].read(values.count(1, 4_000_000)),
            "open_files": limits["open_files"].read(values.count(64, 1_048_576)),
            "disk": limits["disk"].read(values.size),
        },
        "ports": [_read_port(item) for item in field["ports"].items(split=True)],
        "network": read_network(field["network"]),
        "direct": read_direct(field["direct"]),
        "builds": field["builds"].read(values.one_of(("auto", "native", "linux"))),
        "tls_trust": field["tls_trust"].read(values.boolean, False),
        "env": env,
        "secrets": secrets,
        "git": {
            "name": git["name"].read(values.line, f"{name} (agent)"),
            "email": git["email"].read(values.line, f"{name}@keyless.invalid"),
        },
    }


def sandbox_name(value: object) -> str:
    name = values.line(value)
    # 24 leaves room for a prefix in an account name. Bastille takes `all` and numbers for other jails.
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,23}", name) or name.isdigit() or name == "all":
        raise KeylessError(
            f"{name!r} cannot be used. Take up to 24 lower-case letters, digits, - and _, but not 'all' or a number."
        )
    return name


def _is_unlimited(value: object) -> bool:
    return isinstance(value, str) and value.strip().lower() == "unlimited"


def _rate(value: object) -> int | None:
    return None if _is_unlimited(value) else values.count(0)(value)


def _read_budget(field: Field) -> dict[str, Any]:
    if field.is_empty or field.value == {}:
        return dict(DEFAULT_BUDGET)
    field = field.mapping(("usd", "per"), shorthand="usd")
    if _is_unlimited(field["usd"].value):
        return {"usd": None, "per": None}
    return {"usd": field["usd"].require(values.dollars, "usd: 10"), "per": field["per"].read(_period)}


def _period(value: object) -> str:
    text = values.line(value)
    period = _PERIODS.get(text.lower(), re.sub(r"(?<=[0-9]) (?=[a-z]+$)", "", text))
    check_budget_duration(period)
    return period


def _read_port(field: Field) -> dict[str, Any]:
    field = field.mapping(("port", "from"), shorthand="port")
    return {
        "port": field["port"].require(values.count(1, 65535), "port: 7888"),
        "from": field["from"].each(source_network),
    }


def _as_meant(name: str, secret: str) -> str:
    """Without what `echo` or an editor added on its way into a vault."""
    text = secret.removeprefix("\ufeff")
    if name == SSH_KEY_SECRET:
        return text.replace("\r\n", "\n")
    one_line = re.fullmatch(r"([^\r\n]*)\r?\n", text)
    return one_line[1] if one_line else text


def _read_variables(field: Field) -> dict[str, str]:
    variables = {}
    for key in field.names():
        if not isinstance(key, str) or not re.fullmatch(r"\w+", key):
            # A key such as NAME=value may hold a secret, so it is not shown.
            field.complain("a name has more than letters, digits and _. Write NAME: value.")
            continue
        name = field.holding(key).read(variable_name)
        value = field.value[key]
        if _MODEL_CREDENTIALS.fullmatch(key):
            field[key].complain("a sandbox holds no model key. Put it in keyless_proxy_models, as api_key.")
        elif value is not None and (not isinstance(value, (str, int)) or "\0" in str(value)):
            field[key].complain(f"expected text without NUL, and got {values.kind_of(value)}. Put the value in quotes.")
        elif name:
            variables[name] = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return variables
