"""Every model that the collection names, against the table of the LiteLLM that it pins. Today's date plays no part."""

import json
import re
from pathlib import Path

import pytest

from tests.support.deployment import CHECKOUT

pytestmark = pytest.mark.proxy_only

SHIPPED = ("README.md", "Makefile", ".github", "catalog", "demo", "docs", "inventory.example", "plugins", "roles")
# A vendor's name for a model has a version in it, which an alias such as claude-sonnet lacks.
VENDORS_NAME = re.compile(r"(?<![\w.-])(?:(?:claude|gemini|gpt)-(?:[a-z]+-)*\d|o\d-[a-z])(?:[\w.-]*\w)?")
# Whatever an entry of keyless_proxy_models gives as the provider's name.
MODEL_FIELD = re.compile(r"provider: (?:anthropic|openai|gemini|ollama),?\s+model: ([\w./:-]+)")
PREFIXES = ("", "gemini/", "ollama/")
# The names that an agent calls by itself are not our choice, and lead to listed models.
AGENTS_OWN = re.compile(r"^  fixed_models:\n(?:    .*\n)+", re.MULTILINE)


def names_in(text):
    text = AGENTS_OWN.sub("", text)
    return {*VENDORS_NAME.findall(text), *MODEL_FIELD.findall(text)}


def objection(name, table):
    rows = [table[prefix + name] for prefix in PREFIXES if prefix + name in table]
    rows = [row for row in rows if row["litellm_provider"] in ("anthropic", "openai", "gemini", "ollama")]
    if not rows or any("input_cost_per_token" not in row for row in rows):
        return "it has no price"
    return next((f"it retires on {row['deprecation_date']}" for row in rows if "deprecation_date" in row), None)


@pytest.fixture(scope="module")
def table():
    pattern = "*/venv/lib/*/site-packages/litellm/model_prices_and_context_window_backup.json"
    (path,) = Path("/opt/keyless/proxy/releases").glob(pattern)
    return json.loads(path.read_text())


def test_every_model_that_we_name_has_a_price_and_no_date_of_retirement(table):
    paths = [path for top in SHIPPED for path in (CHECKOUT / top, *(CHECKOUT / top).rglob("*"))]
    named = {
        (name, str(path.relative_to(CHECKOUT)))
        for path in paths
        if path.is_file() and path.suffix != ".pyc" and path.name != "package-lock.json"
        for name in names_in(path.read_text(errors="replace"))
    }
    assert {"demo/run.py", "docs/guides/models.md", "inventory.example/host_vars/mini/proxy.yml"} <= {
        at for _, at in named
    }
    assert {place: reason for place in named if (reason := objection(place[0], table))} == {}


def test_a_retired_or_unknown_model_would_be_found(table):
    text = """Try `gemini-2.5-flash`, "gpt-4o-mini" or o4-mini. Not claude-sonnet-99, claude-code or claude-sonnet.
      - {provider: ollama, model: no-such-thing}"""
    assert {name: objection(name, table).split()[1] for name in names_in(text)} == {
        **dict.fromkeys(["gemini-2.5-flash", "gpt-4o-mini", "o4-mini"], "retires"),
        **dict.fromkeys(["claude-sonnet-99", "no-such-thing"], "has"),
    }
