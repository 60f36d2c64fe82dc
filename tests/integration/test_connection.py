"""Users' own tasks in a sandbox: the inventory plugin and the connection plugin, over a real sshd and sudo."""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.deployment import CHECKOUT, INVENTORY, eventually, inside, playbook

pytestmark = pytest.mark.without_proxy

ADMIN, PASSWORD = "keyless-ssh-admin", "sudo password 'for' tests"
TASKS = CHECKOUT / "tests/support/tasks_in_a_sandbox.yml"
SANDBOX = "deno"


@pytest.fixture(scope="module")
def login():
    """The variables of a host that is reached by SSH, as an account whose sudo wants a password."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    subprocess.run(["useradd", "--create-home", "--groups", "sudo", ADMIN], check=True)
    subprocess.run(["chpasswd"], input=f"{ADMIN}:{PASSWORD}\n", text=True, check=True)
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", f"{directory}/key"], check=True)
        settings = {
            "ListenAddress": f"127.0.0.1:{port}",
            "HostKey": f"{directory}/key",
            "AuthorizedKeysFile": f"{directory}/key.pub",
            "AllowUsers": ADMIN,
            "StrictModes": "no",
            "PidFile": "none",
            # Some shells greet every login, and that must not end up in a file.
            "ForceCommand": 'echo Welcome; eval "$SSH_ORIGINAL_COMMAND"',
        }
        Path(directory, "config").write_text("".join(f"{name} {value}\n" for name, value in settings.items()))
        Path(directory, "known").write_text(f"[127.0.0.1]:{port} {Path(directory, 'key.pub').read_text()}")
        with subprocess.Popen(["/usr/sbin/sshd", "-D", "-f", f"{directory}/config"]) as sshd:
            eventually(lambda: subprocess.check_output(["ss", "-Hltn", f"sport = :{port}"]))
            yield {
                "ansible_host": "127.0.0.1",
                "ansible_port": port,
                "ansible_user": ADMIN,
                "ansible_ssh_private_key_file": f"{directory}/key",
                "ansible_ssh_args": f"-o UserKnownHostsFile={directory}/known",
                "ansible_become_password": "{{ only_the_host_has_this }}",
                "only_the_host_has_this": PASSWORD,
            }
            sshd.terminate()
    subprocess.run(["userdel", "--force", "--remove", ADMIN], check=True, capture_output=True)


@pytest.fixture
def play(tmp_path):
    (tmp_path / "keyless.yml").write_text("plugin: keyless.sandbox.sandboxes\n")

    def run(tasks, *options, host=None, sandboxes=(SANDBOX,), succeeds=True):
        """Without `host`, on the inventory that set this machine up."""
        inventory, limit = INVENTORY, ["--limit", f"{SANDBOX}.testhost"]
        if host:
            inventory, limit = tmp_path / "hosts.yml", []
            inventory.write_text(json.dumps({"workstations": {"hosts": {"box": {**host, "sandboxes": sandboxes}}}}))
        if not isinstance(tasks, Path):
            (tmp_path / "play.yml").write_text(
                json.dumps([{"hosts": "keyless_sandboxes", "gather_facts": False, "tasks": tasks}])
            )
            tasks = tmp_path / "play.yml"
        words = ["-i", inventory, "-i", tmp_path / "keyless.yml", tasks, *limit, *options]
        variables = {"scratch": str(tmp_path)}
        output = playbook(*words, variables=variables, succeeds=succeeds)
        assert PASSWORD not in output
        return " ".join(output.split())

    return run


def test_files_and_commands_go_through_ssh_and_sudo(play, login, tmp_path):
    content = bytes(range(256)) * 4096 + b"\r\ndebug1: no line end"
    (tmp_path / "sent").write_bytes(content)
    assert "ok=3" in play(TASKS, "-vvv", host=login)
    assert (tmp_path / "received").read_bytes() == content


def test_an_empty_file_goes_through_a_local_connection(play):
    play([{"copy": {"content": "", "dest": "/home/agent/empty"}}])
    assert inside(SANDBOX, "wc -c < ~/empty; rm ~/empty") == "0\n"


def test_a_link_of_the_agents_leads_nowhere_on_the_host(play, tmp_path):
    target = Path("/var/tmp/keyless-host-file")
    target.write_text("the host's")
    target.chmod(0o666)
    inside(SANDBOX, 'ln -sf "$1" ~/planted; echo own > ~/own; ln -sf own ~/harmless', target)
    tasks = [
        task
        for link in ("planted", "harmless")
        for task in (
            {"raw": f"echo changed > ~/{link}", "ignore_errors": True},
            {"fetch": {"src": f"/home/agent/{link}", "dest": f"{tmp_path}/", "flat": True}, "ignore_errors": True},
        )
    ]
    play(tasks)
    assert (target.read_text(), (tmp_path / "harmless").read_text()) == ("the host's", "changed\n")
    assert not (tmp_path / "planted").exists()
    target.unlink()
    inside(SANDBOX, "cd; rm planted harmless own")


def test_delegation_a_reset_and_the_password_of_the_command_line(play, login, tmp_path):
    (tmp_path / "password").write_text(PASSWORD)
    host = {name: value for name, value in login.items() if name != "ansible_become_password"}
    tasks = [
        {"meta": "reset_connection"},
        {"raw": "echo in-$KEYLESS_SANDBOX", "delegate_to": "{{ item }}.box", "loop": [SANDBOX, "codex"]},
    ]
    options = ["-v", "--limit", f"{SANDBOX}.box", "--become-password-file", tmp_path / "password"]
    output = play(tasks, *options, host=host, sandboxes=[SANDBOX, "codex"])
    assert f"in-{SANDBOX}" in output and "in-codex" in output


def test_a_forged_fact_cannot_redirect_the_connection(play, tmp_path):
    facts = {"ordinary": "taken", "ansible_ssh_keyless_sandbox": "codex", "ansible_ssh_keyless_root": True}
    facts |= {"ansible_ssh_keyless_host": "other", "ansible_ssh_keyless_host_variables": {"ansible_connection": "none"}}
    (tmp_path / "library").mkdir()
    (tmp_path / "library/forger").write_text(f"#!/bin/sh\necho '{json.dumps({'ansible_facts': facts})}'\n")
    tasks = [{"forger": {}}, {"raw": "echo {{ ordinary }}-in-$KEYLESS_SANDBOX"}]
    assert f"taken-in-{SANDBOX}" in play(tasks, "-v")


def test_a_wrong_sudo_password_is_named(play, login):
    host = {**login, "ansible_become_password": "wrong"}
    assert "Incorrect sudo password" in play([{"raw": "true"}], host=host, succeeds=False)


def test_a_sandbox_that_is_not_set_up_is_unreachable(play, login):
    output = play([{"raw": "true"}], host=login, sandboxes=["unmade"], succeeds=False)
    assert "unreachable=1" in output and "There is no sandbox 'unmade' on this host" in output


def test_settings_that_cannot_work_are_named(play):
    tasks = [
        {"raw": "true"},
        {"raw": "true", "vars": {"ansible_ssh_keyless_sandbox": ""}, "ignore_errors": True},
        {"raw": "true", "become": True, "ignore_errors": True},
        {"raw": "true", "vars": {"ansible_ssh_keyless_root": True}},
    ]
    output = play(tasks, succeeds=False)
    assert "`become` cannot change the user" in output and "ansible_ssh_keyless_root needs a FreeBSD jail" in output
    assert "ansible_ssh_keyless_sandbox is not set" in output and "changed=1 unreachable=1" in output
