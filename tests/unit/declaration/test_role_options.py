"""Ansible checks a role's options before the role does, and must let through all that the role accepts."""

import json

import pytest
from ansible.parsing.vault import VaultLib, VaultSecret

from tests.manual.reference import roles
from tests.support.deployment import playbook

OPTIONS = {name: spec for role in roles().values() for name, spec in role["options"].items() if "default" not in spec}
EMPTY = [None, "", "  "]
ACCEPTED = {
    "str": [*EMPTY, "text", 7, "10M"],
    "list": [*EMPTY, [], "a, b", "a b\n# c\n", 22, ["a", None, "", ["b", 22]], '["a", "b"]'],
    "raw": [*EMPTY, "yes", " On ", True, "4000", 4000, {}, {"name": "m"}, [{"name": "m"}], '[{"name": "m"}]'],
}


def test_only_an_option_with_a_default_is_strict():
    assert {spec["type"] for spec in OPTIONS.values()} == set(ACCEPTED)
    assert not any("choices" in spec or spec.get("required") for spec in OPTIONS.values())


@pytest.mark.parametrize("name", ["keyless_proxy_models", "gate_proxy_models", "workstation_sandbox_claude_code"])
def test_an_option_that_takes_a_mapping_or_nothing_stays_raw(name):
    assert OPTIONS[name]["type"] == "raw"


def test_forgiving_values_pass_ansibles_validation(tmp_path):
    (tmp_path / "password").write_text("password")
    vaulted = {"__ansible_vault": VaultLib().encrypt("a, b", VaultSecret(b"password")).decode()}
    cases = {
        f"{name}_{number}": (spec, value)
        for name, spec in OPTIONS.items()
        for number, value in enumerate([*ACCEPTED[spec["type"]], vaulted, "{{ vaulted }}"])
    }
    task = {"validate_argument_spec": {"argument_spec": {name: spec for name, (spec, _) in cases.items()}}}
    (tmp_path / "play.json").write_text(json.dumps([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))
    variables = {"vaulted": vaulted, **{name: value for name, (_, value) in cases.items()}}
    options = ["-i", "localhost,", "--vault-password-file", tmp_path / "password"]
    assert "ok=1" in playbook(*options, tmp_path / "play.json", variables=variables)
