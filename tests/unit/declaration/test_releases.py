"""`agent_version`, and the agents that a jail can only run as Linux builds."""

import json

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import images, linux
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.srt.view import PLACES
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.agent_setup import prepare

from tests.support.declaration import declared, host_with, problem_with

JAIL = ("jail",)


@pytest.mark.parametrize("backend", ["srt", "seatbelt"])
def test_each_sandbox_starts_its_own_release(backend):
    host = host_with({"name": "a", "agent_version": "v2.1.357"}, {"name": "b"}, backends=(backend,)).host
    older, usual = (sandbox.components[-1].npm for sandbox in host.sandboxes)
    assert json.loads(host.npm_projects[older]["package.json"])["dependencies"] == {
        "@anthropic-ai/claude-code": "2.1.357"
    }
    assert "package-lock.json" in host.npm_projects[usual]
    assert f"/{older}/" in prepare(host.sandboxes[0], PLACES).files["bin/claude"]


def test_the_pinned_release_keeps_its_lock():
    pinned = json.loads(host_with({"name": "a"}).host.npm_projects["claude-code"]["package.json"])["dependencies"]
    assert declared(agent_version=pinned["@anthropic-ai/claude-code"]).components == declared().components


def test_a_default_release_is_only_the_default_agents():
    defaults = {"agent_version": "2.1.357"}
    assert [declared(defaults, agent=name).agent_version for name in (None, "claude-code", "codex")] == [
        *("2.1.357", "2.1.357", None)
    ]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        *(({"agent_version": each}, "is not one exact release") for each in ("latest", "^2.1.0", 2.1, "1.2.3 || 4")),
        ({"agent_version": "2.1.99"}, "packaged in another way before 2.1.113"),
        ({"agent_version": "1.0.0", "agent": "shell"}, "no release to choose"),
        ({"agent_version": "2.1.357", "backends": JAIL}, "no choice of release. Set host_bootstrap_linux: true"),
        ({"agent": "opencode", "backends": JAIL}, "no build for FreeBSD here. Set host_bootstrap_linux: true"),
    ],
)
def test_refusals(fields, cause):
    assert cause in problem_with(**fields)


def in_a_jail(**fields):
    read = host_with({"name": "a", **fields}, backends=JAIL, host_bootstrap_linux=True)
    assert read.problems == []
    return read.host.sandboxes[0], images.of(read.host.sandboxes[0], "15.1-RELEASE", read.host.jails)


def test_a_jail_takes_the_linux_build_and_an_older_image_still_has_the_command():
    (usual, usual_image), (older, image) = in_a_jail(), in_a_jail(agent_version="2.1.357")
    choice = image.choices["agent claude-code"]
    assert choice.native is None and usual_image.choices["agent claude-code"].native
    assert "2.1.357" in choice.linux["claude-code"]["package.json"] and image.name != usual_image.name
    commands = [prepare(linux.as_installed(one, image.choices), PLACES).files["bin/claude"] for one in (usual, older)]
    assert commands[0] == commands[1]


def test_opencode_in_a_jail_is_the_linux_build():
    image = in_a_jail(agent="opencode")[1]
    assert image.choices["agent opencode"].native is None and "ripgrep" in image.packages
    read = host_with({"name": "a", "agent": "opencode", "builds": "native"}, backends=JAIL, host_bootstrap_linux=True)
    assert "Remove builds: native" in read.problems[0]


def test_opencode_is_offered_each_listed_model():
    settings = prepare(declared(agent="opencode", models="claude-sonnet, claude-haiku"), PLACES).files["opencode.json"]
    assert list(json.loads(settings)["provider"]["gate"]["models"]) == ["claude-sonnet", "claude-haiku"]
