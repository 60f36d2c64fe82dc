"""Declarations as people save them, and as lookups and INI inventories deliver them."""

import json

import pytest
from ansible.parsing.dataloader import DataLoader

from tests.support.declaration import declared, host_with, problem_with

PLAIN = """\
sandboxes:
  - name: alpha
    egress: ["@npm", docs.python.org]
    budget: {usd: 10, per: 1d}
    git:
      name: >
        Zoë's agent
"""


def read(tmp_path, text):
    (tmp_path / "vars.yml").write_bytes(text.encode())
    found = host_with(**DataLoader().load_from_file(str(tmp_path / "vars.yml")))
    assert found.problems == []
    return found.host.sandboxes


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r\n"),
        PLAIN.rstrip("\n"),
        PLAIN.replace("name: alpha", "name:\talpha\t").replace(", ", ",\t"),
        "---\n# Ours\n" + PLAIN.replace("]\n", "]  # enough\n\n"),
    ],
)
def test_a_yaml_file(tmp_path, saved):
    assert read(tmp_path, saved) == read(tmp_path, PLAIN)


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeffa.example\r\nb.example\r\n",
        "# Hosts\na.example\t# the docs, not c.example\n\n  b.example",
        "a.example\r#c.example\rb.example",
    ],
)
def test_a_list_read_from_a_text_file(saved):
    assert declared(egress=saved) == declared(egress=["a.example", "b.example"])


def test_a_missing_space_after_a_colon_is_named():
    problem = problem_with(budget=DataLoader().load("{usd: 2, per:1d}"))
    assert problem.endswith("budget.per:1d: there is no such field. Put a space after the colon.")


def test_a_hash_inside_a_word_is_no_comment():
    assert "has a path" in problem_with(egress="https://a.example/#top")


@pytest.mark.parametrize("mark", ["", "\ufeff"])
def test_every_list_and_mapping_may_be_json_text(mark):
    variables = {
        "sandboxes": [{"name": "alpha", "agent": "own", "toolchains": "go", "egress": "@own", "models": "local"}],
        "sandbox_defaults": {"rpm": 5},
        "sandbox_presets": {"own": ["a.example"]},
        "sandbox_agents": {"own": {}},
        "sandbox_toolchains": {"go": {}},
        "keyless_proxy_models": [{"name": "local", "provider": "ollama", "free": True}],
    }
    found = host_with(**{name: mark + json.dumps(value) for name, value in variables.items()})
    assert found.problems == []
    assert found == host_with(**variables)


@pytest.mark.parametrize(
    ("name", "saved", "given"),
    [
        ("GH_TOKEN", "token\n", "token"),
        ("GH_TOKEN", "\ufefftoken\r\n", "token"),
        ("PHRASE", " two words ", " two words "),
        ("PEM", "one\r\ntwo\r\n", "one\r\ntwo\r\n"),
        ("GIT_SSH_KEY", "one\r\ntwo\r\n", "one\ntwo\n"),
    ],
)
def test_a_secret_loses_only_what_its_file_added(name, saved, given):
    assert declared(secrets={name: saved}).secrets == {name: given}
