"""Users' own tasks in a real jail, through SSH to its host. It sets up one sandbox, and removes it again."""

import json
from pathlib import Path

import pytest

from tests.freebsd.deployment import JAILS, OUTSIDE
from tests.support.deployment import CHECKOUT, playbook

NAME = "klt-tasks"
TASKS = CHECKOUT / "tests/support/tasks_in_a_sandbox.yml"


@pytest.fixture(scope="module")
def site(site):
    site.sandboxes = [{"name": NAME, "egress": [f"{OUTSIDE}:8080"]}]
    site.play("site.yml", "--skip-tags", "verify")
    yield site
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)


@pytest.fixture
def play(site, tmp_path):
    (tmp_path / "keyless.yml").write_text("plugin: keyless.sandbox.sandboxes\n")

    def run(tasks, succeeds=True, **variables):
        if not isinstance(tasks, Path):
            plays = [{"hosts": "keyless_jails", "gather_facts": False, "tasks": tasks}]
            tasks = tmp_path / "play.yml"
            tasks.write_text(json.dumps(plays))
        words = ["-v", "-i", site.inventory, "-i", tmp_path / "keyless.yml", tasks]
        return " ".join(playbook(*words, variables={"scratch": str(tmp_path), **variables}, succeeds=succeeds).split())

    return run


def test_files_and_commands_reach_the_agent(play, tmp_path):
    content = bytes(range(256)) * 1024
    (tmp_path / "sent").write_bytes(content)
    play(TASKS)
    assert (tmp_path / "received").read_bytes() == content


def test_only_root_writes_the_jails_system_and_a_link_stays_inside(site, play):
    site.output(NAME, "ln -s /etc ~/link")
    tasks = [{"copy": {"content": "inside", "dest": "/home/agent/link/klt-written", "mode": "0644"}}]
    assert "not writable" in play(tasks, succeeds=False)
    play([{**tasks[0], "become": True}], ansible_ssh_keyless_root=True)
    assert site.host.sh(f"cat {JAILS}/{NAME}/root/etc/klt-written") == "inside"
    assert not site.host.succeeds("test -e /etc/klt-written")


def test_root_has_the_gate_and_no_other_way_out(play):
    script = f"""
        nc -d -w 10 -X connect -x "${{http_proxy#http://}}" {OUTSIDE} 8080 | grep -q hello &&
        ! nc -z -w 5 {OUTSIDE} 8080 && test "$(id -u)" = 0
    """
    play([{"raw": script}], ansible_ssh_keyless_root=True)


def test_root_enters_no_jail_that_is_not_a_sandbox(site, play):
    assert site.host.succeeds("jexec klt-outside true")
    output = play(
        [{"raw": "true"}], succeeds=False, ansible_ssh_keyless_root=True, ansible_ssh_keyless_sandbox="klt-outside"
    )
    assert "There is no sandbox 'klt-outside'" in output
