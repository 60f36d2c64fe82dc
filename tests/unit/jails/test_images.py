"""What an image holds, and which build of each program a jail's commands lead to."""

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import image_build, images, linux, store
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox import agent_setup
from ansible_collections.keyless.sandbox.plugins.module_utils._systems import software
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration import catalog

from tests.unit.jails.test_declared import read

LINUX = {"host_bootstrap_linux": True}


def declare(variables=None, **fields):
    declared = read([{"name": "a", **fields}], **variables or {})
    assert declared.problems == []
    [sandbox] = declared.host.sandboxes
    return sandbox, images.of(sandbox, "15.1-RELEASE", declared.host.jails)


def command(sandbox, titles, name):
    places = store.places("10.213.0.1", (21002, 21003))
    return agent_setup.prepare(linux.as_installed(sandbox, titles), places).files[f"bin/{name}"]


@pytest.mark.parametrize(("variables", "fields"), [({}, {}), (LINUX, {"builds": "native"})])
def test_without_linux_builds_an_image_keeps_the_name_that_the_first_release_gave_it(variables, fields):
    assert declare(variables, toolchains=["node"], **fields)[1].name == "keyless-image-ed94edab09"


def test_with_the_linuxulator_a_package_is_tried_first():
    image = declare(LINUX, toolchains=["node", "python", "clojure"])[1]
    assert {title: choice.native.packages for title, choice in image.choices.items()} == {
        "toolchain node": ["node", "npm"],
        "agent claude-code": ["claude-code"],
    }
    assert "openjdk21" in image.packages
    assert not {"node", "claude-code", "python3-pip"} & set(image.packages)


@pytest.mark.parametrize("agent", ["claude-code", "gemini-cli", "codex", "deno"])
def test_a_linux_build_has_a_workstations_lock(agent):
    lock = {
        name: (catalog.DIRECTORY / "npm" / agent / name).read_text() for name in ("package.json", "package-lock.json")
    }
    [choice] = declare(LINUX, agent=agent, builds="linux")[1].choices.values()
    assert choice == images.Choice(None, {agent: lock})


def test_node_is_the_workstations_release():
    [pin] = software.NODE["node"]
    files = [each["file"] for each in catalog.linux_runtime()["node"]]
    assert any(file.startswith(f"linux-64/nodejs-{pin.partition('==')[2]}-") for file in files)


def test_each_command_leads_to_the_build_that_the_jail_has():
    sandbox = declare(LINUX, agent="gemini-cli", toolchains=["node"])[0]
    assert "exec /usr/local/bin/gemini " in command(sandbox, None, "gemini")
    assert "exec /usr/local/bin/gemini " in command(sandbox, {"toolchain node"}, "gemini")
    on_linux = f"exec {linux.NODE_BIN}/node {store.TOOLS}/linux/gemini-cli/node_modules/"
    assert on_linux in command(sandbox, {"agent gemini-cli"}, "gemini")


def test_linux_builds_need_the_hosts_consent():
    [problem] = read([{"name": "a", "builds": "linux"}]).problems
    assert "host_bootstrap_linux: true" in problem
    [problem] = read([{"name": "a", "builds": "linux"}], "workstations").problems
    assert "cannot enforce" in problem


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 1, "components": 3}'])
def test_a_spoilt_receipt_means_no_linux(tmp_path, text):
    receipt = tmp_path / "var/db/keyless-linux.json"
    receipt.parent.mkdir(parents=True)
    receipt.write_text('{"format": 1, "components": ["agent codex"]}')
    assert linux.installed(tmp_path) == {"agent codex"}
    receipt.write_text(text)
    assert linux.installed(tmp_path) is None


def test_one_sandbox_cannot_fail_an_image_that_it_shares():
    tight = declare(limits={"memory": "64M"}, env={"PATH": "/nowhere"})[0]
    trial = image_build.trial_sandbox([tight, declare(toolchains=["python"])[0]])
    assert (trial.limits.memory, trial.env) == (4 << 30, {})
    assert {each.title for each in trial.components} == {"agent claude-code", "toolchain python"}


def test_a_check_keeps_its_arguments():
    node, claude = declare(toolchains=["node"])[0].components
    assert node.checks == {"node": ("-e", "new WebAssembly.Memory({initial: 1})"), "npm": ("--version",)}
    assert claude.checks == {"claude": ("--version",)}
