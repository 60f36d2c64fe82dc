"""The readers of a sandbox's name, budget, variables and author."""

from __future__ import annotations

import re

from .._base.errors import KeylessError
from . import values
from .durations import WORDS, check_budget_duration
from .reader import Field
from .sandbox import SSH_KEY_SECRET, Author, Budget

_MODEL_CREDENTIALS = re.compile(
    r"(ANTHROPIC|OPENAI|GEMINI|GOOGLE|AZURE_OPENAI|CODEX|OPENROUTER|LITELLM)_(API_KEY|AUTH_TOKEN|MASTER_KEY)"
    r"|CLAUDE_CODE_OAUTH_TOKEN"
)

# What the gate lets through in the path of a call in Gemini's format.
MODEL_NAME = r"[A-Za-z0-9][A-Za-z0-9._:/@+-]*"
model_name = values.matching(MODEL_NAME, "one model's name. List each model")
package_name = values.matching(r"[A-Za-z0-9][A-Za-z0-9+._@/-]*(?<!-)", "a package name, such as jq")
variable_name = values.matching(r"[A-Za-z_][A-Za-z0-9_]*", "a variable name. Use letters, digits and _")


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


def rate(value: object) -> int | None:
    return None if _is_unlimited(value) else values.count(0)(value)


def read_budget(field: Field) -> Budget | None:
    if field.is_empty or field.value == {}:
        return None
    field = field.mapping(("usd", "per"), shorthand="usd")
    if _is_unlimited(field["usd"].value):
        return Budget(None, None)
    return Budget(field["usd"].require(values.dollars, "usd: 10"), field["per"].read(_period))


def _period(value: object) -> str:
    text = values.line(value)
    return check_budget_duration(WORDS.get(text.lower(), re.sub(r"(?<=[0-9]) (?=[a-z]+$)", "", text)))


def read_author(field: Field) -> Author:
    field = field.mapping(("name", "email"))
    return Author(field["name"].read(values.line, ""), field["email"].read(values.line, ""))


def read_variables(field: Field) -> dict[str, str]:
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
        elif re.search(r"[\ud800-\udfff]", str(value)):
            field[key].complain("it is not UTF-8 text. Encode it, such as with the filter b64encode.")
        elif name:
            variables[name] = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
    return variables


def read_secrets(field: Field) -> dict[str, str]:
    secrets = {name: _as_meant(name, value) for name, value in read_variables(field).items()}
    for empty in (name for name, value in secrets.items() if not value):
        field[empty].complain("it is empty. Give it a value, or remove it.")
    return secrets


def _as_meant(name: str, secret: str) -> str:
    """Without what `echo` or an editor added on its way into a vault."""
    text = secret.removeprefix("\ufeff")
    if name == SSH_KEY_SECRET:
        return text.replace("\r\n", "\n")
    one_line = re.fullmatch(r"([^\r\n]*)\r?\n", text)
    return one_line[1] if one_line else text
