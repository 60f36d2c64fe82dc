"""An installed copy sets up a test host, from an ordinary account. The tests build on one another, in this order."""

import http.client
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.install.project import ANSIBLE, CHECKOUT, INSTALLED, Project
from tests.manual.pages import blocks
from tests.support.deployment import changes, keyless
from tests.support.freebsd import state

USER = "newcomer"
SANDBOXES = Path("/etc/keyless/sandboxes")
EXAMPLE = ["-i", "inventory", "--vault-password-file", "password"]

pytestmark = pytest.mark.skipif(
    not Path("/run/keyless-test-host").exists(), reason="It needs a test host: `make test-slow`."
)


@pytest.fixture(scope="module")
def project(tarball):
    script = """
        command -v sudo || { apt-get -qq update; apt-get -qq install sudo; }
        id "$1" || useradd --create-home --user-group "$1"
        echo "Defaults:$1 env_keep += \\"*CERT* *CA_BUNDLE\\"" > /etc/sudoers.d/"$1"
        echo "$1 ALL=(ALL) NOPASSWD: ALL" >> /etc/sudoers.d/"$1"
    """
    subprocess.run(["sh", "-ec", script, "sh", USER], check=True)
    # Ansible and its Python may lie in a private home. Only the test host's own copy of that is opened.
    for directory in (*ANSIBLE.parents, *(ANSIBLE / "python").resolve().parents):
        if directory.stat().st_dev == os.stat("/").st_dev:
            directory.chmod(directory.stat().st_mode | 0o005)
    project = Project(Path("/home", USER, "infra"), USER)
    shutil.copy(tarball, project.directory)
    # Hosts and settings that a repository may have already.
    with (project / "hosts.ini").open("a") as inventory:
        inventory.write("\n[web]\nwww\n")
    config = project / "ansible.cfg"
    config.write_text(config.read_text().replace("[defaults]\n", "[defaults]\ninject_facts_as_vars = false\n"))
    subprocess.run(["chown", "-R", f"{USER}:", project.directory], check=True)
    project.run("ansible-galaxy", "collection", "install", "--force", tarball.name)
    return project


def play_tasks(project, host, tasks, *options, **keywords):
    play = {"hosts": host, "become": True, "gather_facts": False, "tasks": tasks, **keywords}
    (project / "tasks.yml").write_text(yaml.safe_dump([play]))
    return project.play("tasks.yml", *options)


def holds(*conditions):
    return {"ansible.builtin.assert": {"that": conditions}}


def test_a_dry_run_on_a_fresh_host_changes_nothing(project):
    assert changes(project.play("agents.yml", "--check", "--diff")) > 0
    assert [root for root in ("/etc", "/opt", "/var/lib", "/var/log", "/run") if Path(root, "keyless").exists()] == []


def test_the_roles_alone_give_an_agent_its_model(project):
    project.play("roles.yml")
    assert keyless("run", "alpha", "--", "deno-agent", "Installed elsewhere").stdout == "Installed elsewhere\n"


def test_site_then_finds_nothing_to_change_and_verifies(project):
    output = project.play("agents.yml")
    assert changes(output) == 0
    assert re.search(r"Run keyless verify.*\nok: \[laptop\]", output)


def test_tags_and_limit_choose_what_changes(project):
    both = ["-e", json.dumps({"sandboxes": [{"name": name, "agent": "deno"} for name in ("alpha", "beta")]})]
    assert changes(project.play("keyless.sandbox.site", *both, "--limit", "www")) == 0
    output = project.play("keyless.sandbox.site", *both, "--limit", "laptop", "--tags", "gate,sandboxes")
    assert "Run LiteLLM" not in output
    assert keyless("run", "beta", "--", "true").returncode == 0


def test_the_key_modules_work_alone(project):
    proxy = {"url": "http://127.0.0.1:4000", "master_key_file": "/etc/keyless/proxy/master.key"}
    tasks = [
        {"keyless.sandbox.litellm_key": {"alias": "build", "key_file": "/root/build.key", "models": ["echo"]}},
        {"keyless.sandbox.litellm_key_info": {"alias": "build"}, "register": "found"},
        holds("found.virtual_keys[0].models == ['echo']"),
    ]
    assert changes(play_tasks(project, "laptop", tasks, module_defaults={"group/keyless.sandbox.litellm": proxy})) == 1


def test_teardown_can_spare_the_proxy(project):
    inventory = (project / "hosts.ini").read_text().replace("[proxy_hosts]\nlaptop\n", "[proxy_hosts]\n")
    (project / "workstation.ini").write_text(inventory)
    project.play("keyless.sandbox.teardown", "-i", "workstation.ini")
    assert not SANDBOXES.exists()
    assert Path("/etc/keyless/proxy/master.key").exists()


@pytest.fixture(scope="module")
def example(project):
    """inventory.example on this one machine: hydra is simulated, and mini is Linux and only the proxy."""
    subprocess.run([sys.executable, "-m", "tests.support.freebsd"], cwd=CHECKOUT, check=True)
    Path("/home/me/site").mkdir(parents=True, exist_ok=True)
    project.run("cp", "-rT", f"{INSTALLED}/inventory.example", "inventory")
    hosts = yaml.safe_load((project / "inventory/hosts.yml").read_text())
    local = {"ansible_host": "127.0.0.1", "ansible_connection": "local"}
    for name, python in (("hydra", "/usr/local/bin/freebsd-python"), ("mini", "/usr/bin/python3")):
        hosts["all"]["hosts"][name] = {**local, "ansible_python_interpreter": python}
    del hosts["workstations"]
    files = {
        "inventory/hosts.yml": yaml.safe_dump(hosts),
        "inventory/host_vars/mini/stand-in.yml": "{keyless_proxy_ollama: false, keyless_proxy_tls: true}",
        "keys.yml": "{vault_anthropic_key: sk-ant-key-for-a-test, vault_gemini_key: gemini-key-for-a-test}",
        "password": "password",
    }
    for name, text in files.items():
        (project / name).write_text(text)
    project.run("ansible-vault", "encrypt", *EXAMPLE[2:], "keys.yml", "--output", "inventory/host_vars/mini/vault.yml")
    return project


def models_of(name):
    """What the real gate and proxy list for a caller at this jail's address."""
    plan = json.loads(Path("/var/lib/keyless/firewall/links.json").read_text())
    address = plan["links"][name]["address"]
    subprocess.run(["ip", "address", "replace", f"{address}/32", "dev", "lo"], check=True)
    connection = http.client.HTTPConnection("10.213.0.1", plan["gate_ports"][1], 60, (address, 0))
    connection.request("GET", "/v1/models")
    return {model["id"] for model in json.load(connection.getresponse())["data"]}


def test_hydra_and_mini(example):
    # The probes need a real kernel.
    site = ["keyless.sandbox.site", *EXAMPLE, "--skip-tags", "verify", "--diff"]
    output = example.play(*site, "--check")
    assert state.read()["jails"] == {}
    output += example.play(*site)
    assert "key-for-a-test" not in output
    assert set(state.read()["jails"]) == {"alpha", "scratch"}
    assert models_of("alpha") == {"claude-sonnet", "claude-sonnet-4-6"}
    assert models_of("scratch") == {"ollama-mistral", "mistral", "gemini-flash", "gemini-3.8-flash"}
    assert changes(example.play(*site, "--limit", "hydra")) == 0
    example.play("keyless.sandbox.teardown", *EXAMPLE, "--limit", "hydra", "-e", "agent_jail_discard_work=true")
    assert state.read()["jails"] == {}


def test_the_freebsd_modules_work_alone_as_the_manual_shows(example):
    # What a Bastille host has already.
    Path("/etc/pf.conf").write_text('anchor "jails/*"\n')
    Path("/sbin/pfctl").symlink_to("/usr/local/sbin/pfctl")
    for command in ("pfctl -f /etc/pf.conf", "ifconfig lo create name bastille0", "devfs rule -s 4 add -"):
        subprocess.run(f"/usr/local/sbin/{command}".split(), input=b"100 hide\n", check=True)
    (shown,) = map(yaml.safe_load, blocks("guides/freebsd-modules.md", "yaml"))
    # The simulation has no pkg.
    del shown[0]["keyless.sandbox.bastille_jail"]["packages"]
    reading = [
        {"keyless.sandbox.bastille_jail_info": {}, "register": "bastille"},
        {"keyless.sandbox.pf_anchor_info": {"name": "jails/alpha"}, "register": "pf"},
        {"keyless.sandbox.zfs_snapshot_info": {"dataset": "zroot/bastille/jails/image/root"}, "register": "zfs"},
        holds("'alpha' in bastille.jails", "pf.anchors['jails/alpha'].in_force", "zfs.snapshots | length == 1"),
    ]
    assert changes(play_tasks(example, "hydra", shown, *EXAMPLE)) == len(shown)
    assert changes(play_tasks(example, "hydra", shown + reading, *EXAMPLE)) == 0
