"""The guides' own files and commands. Any attempt to reach a host would fail."""

import json
import os
import shlex
import subprocess

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._backends.jail import guard, links, pfconf
from ansible_collections.keyless.sandbox.plugins.module_utils._model.sandbox import Network, Sandbox
from ansible_collections.keyless.sandbox.plugins.plugin_utils._declaration.inventory import inventory_problems

from tests.manual.pages import CHECKOUT, DOCS, commands

GUIDE = "guides/hydra-and-mini.md"
KEYS = "vault_anthropic_key: sk-ant-key-for-a-test\nvault_gemini_key: gemini-key-for-a-test\n"
FACTS = {
    "hydra": {"system": "FreeBSD", "kernel": "15.1-RELEASE"},
    "mini": {"system": "Darwin", "os_family": "Darwin", "machine": "arm64"},
}


@pytest.fixture
def type_in(tmp_path):
    """Runs a command in a copy of the checkout's top. Without a terminal, the password comes from stdin."""
    for name in ("ansible.cfg", "collections", "playbooks"):
        (tmp_path / name).symlink_to(CHECKOUT / name)
    subprocess.run(["cp", "-r", CHECKOUT / "inventory.example", tmp_path], check=True)
    (tmp_path / "typed").write_text(KEYS)
    env = {**os.environ, "EDITOR": "cp typed", "ANSIBLE_SSH_EXECUTABLE": "/bin/false", "ANSIBLE_FORCE_COLOR": "0"}

    def run(line, succeeds=True):
        options = {"input": "password\n" * 2, "start_new_session": True, "capture_output": True, "text": True}
        done = subprocess.run(shlex.split(line), cwd=tmp_path, env=env, check=False, **options)
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout

    return run


def test_hydra_and_mini_are_valid_once_the_vault_is_filled(type_in, tmp_path):
    (validate,) = commands(GUIDE, "validate.yml")
    type_in(*commands(GUIDE, "cp -r"))
    assert "'vault_anthropic_key' is undefined" in type_in(validate, succeeds=False)
    for line in commands(GUIDE, "ansible-vault"):
        type_in(line)
    assert "failed=0" in type_in(validate)
    assert not any("for-a-test" in path.read_text() for path in tmp_path.glob("inventory/**/*.yml"))

    # site.yml checks again once it knows the systems.
    listing = type_in("ansible-inventory --list --ask-vault-pass").replace("{{ ansible_host }}", "192.0.2.22")
    inventory = json.loads(listing.replace("{{ ", "").replace(" }}", ""))
    groups = {name: group.get("hosts", []) for name, group in inventory.items()}
    hosts = {name: {**inventory["_meta"]["hostvars"][name], "ansible_facts": FACTS[name]} for name in FACTS}
    assert inventory_problems(hosts, groups, hosts.get, with_facts=True) == {"hydra": [], "mini": []}


def test_the_hand_made_pf_conf_becomes_the_one_shown_and_suits_routed_jails_only():
    before, after = ((DOCS / "examples/hand-made" / name).read_text() for name in ("pf.conf", "pf.conf.after"))
    assert pfconf.with_hooks(before, {}.get) == after
    for mode, lines in (("routed", []), ("loopback", ["pf.conf, line 3"])):
        plan = links.plan([Sandbox(name="a", network=Network(mode))], "10.0.0.0/24", (1, 2), {}, {})
        found = pfconf.bypasses(before, {}.get, "pf.conf", guard.exposed_interfaces(plan.links["a"]))
        assert [problem.partition(":")[0] for problem in found] == lines
