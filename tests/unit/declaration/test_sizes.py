"""What is too large to start a program with, or to read in good time."""

import subprocess
import sys

import pytest
from ansible.parsing.dataloader import DataLoader
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration import environment, expansion
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.listing import present_names
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.variables import Variables

from tests.support.declaration import declared, host_with, problem_with
from tests.support.deployment import playbook

LONGEST = environment.LONGEST["srt"] - len("BIG=\0")


def filling(total):
    """Variables that take just so many bytes, each with its pointer."""
    return {f"V{number:03}": "x" * (8192 - len("V000=\0") - 8) for number in range(total // 8192)}


@pytest.mark.skipif(sys.platform != "linux", reason="It asks the Linux kernel.")
@pytest.mark.parametrize("part", ["env", "secrets"])
def test_a_value_is_refused_from_where_linux_refuses_it(part):
    fits = "é" * (LONGEST // 2) + "x" * (LONGEST % 2)
    subprocess.run(["/bin/true"], env=getattr(declared(**{part: {"BIG": fits}}), part), check=True)
    with pytest.raises(OSError, match="too long"):
        subprocess.run(["/bin/true"], env={"BIG": fits + "x"})
    problem = problem_with(**{part: {"BIG": fits + "x"}})
    assert f"{part}.BIG: with its name it has 131,073 bytes" in problem
    assert "é" not in problem


@pytest.mark.parametrize("backends", [("jail",), ("seatbelt",), ("srt", "seatbelt")])
def test_other_systems_take_a_longer_value(backends):
    assert declared(backends=backends, agent="shell", env={"BIG": "x" * 140_000}).env


@pytest.mark.parametrize(("backend", "total"), environment.TOTAL.items())
def test_env_and_secrets_count_together(backend, total):
    fields = {"backends": (backend,), "agent": "shell", "env": filling(total)}
    assert declared(**fields, secrets={"GIT_SSH_KEY": "It becomes a file."}).env
    assert f"room for {total:,}" in problem_with(**fields, secrets={"ONE": "more"})


@pytest.mark.parametrize("own", [{"env": {"BIG": "x" * 140_000}}, {"commands": {"go": ["echo", "x" * 140_000]}}])
def test_an_agent_of_ones_own_is_held_to_the_same(own):
    (problem,) = host_with({"name": "alpha", "agent": "own"}, sandbox_agents={"own": own}).problems
    assert "agent own" in problem


def test_half_a_character_is_refused():
    assert "not UTF-8" in problem_with(env={"ODD": "\ud800"})


@pytest.mark.parametrize(
    ("fields", "most"),
    [
        (lambda size: {"packages": ["x" * size]}, 255),
        (lambda size: {"env": {"X" * size: "1"}}, 255),
        (lambda size: {"mounts": [{"src": "/srv/a", "dest": "/mnt/" + "x" * size}]}, 255),
        (lambda size: {"workspace": ("/xx" * 1000)[: size - 1] + "x"}, 1023),
        (lambda size: {"workspace": ("https://a.example" + "/xx" * 1000)[:size]}, 1023),
    ],
)
def test_names_and_paths_fit_every_system(fields, most):
    declared(**fields(most))
    problem = problem_with(**fields(most + 1))
    assert ("too long" in problem, len(problem) < 250) == (True, True)


def aliases(levels, indent=""):
    """`top` has 10**levels entries."""
    lines = [f"l{level + 1}: &l{level + 1} [{', '.join([f'*l{level}'] * 10)}]" for level in range(levels)]
    return "".join(f"{indent}{line}\n" for line in ["l0: &l0 a.example", *lines, f"top: &top [*l{levels}]"])


@pytest.mark.parametrize(
    "value",
    [
        "*top",
        "[{name: a, egress: *top}]",
        "'{{ other + top }}'",
        "'{{ top | flatten }}'",
        "'{{ a.b }}'",
        "\"{{ a['b'] }}\"",
    ],
)
def test_runaway_aliases_are_refused_before_anything_is_templated(value):
    raw = DataLoader().load(f"{aliases(12)}a: {{b: *top, c: 1}}\nsandboxes: {value}")
    variables = Variables(raw, pytest.fail)
    assert variables["sandboxes"] is None
    assert present_names(raw, pytest.fail) == ([], variables.problems)
    assert f"more than {expansion.MAX_VALUES:,} values" in variables.problems[0]


@pytest.mark.parametrize(("levels", "value"), [(4, "*top"), (12, "'{{ top[0] | length }}'"), (12, "'{{ a.c }}'")])
def test_ordinary_aliases_and_parts_of_a_large_variable_are_read(levels, value):
    variables = Variables(
        DataLoader().load(f"{aliases(levels)}a: {{b: *top, c: 1}}\nsandboxes: {value}"), lambda each: each
    )
    assert (bool(variables["sandboxes"]), variables.problems) == (True, [])


def test_the_playbook_refuses_runaway_aliases(tmp_path):
    host = aliases(6, " " * 6) + "      sandboxes: [{name: alpha, egress: *top}]\n"
    (tmp_path / "hosts.yml").write_text(f"workstations:\n  hosts:\n    one:\n{host}")
    output = playbook("-i", tmp_path / "hosts.yml", "playbooks/validate.yml", succeeds=False)
    assert "one: sandboxes: with its YAML aliases written out" in output
