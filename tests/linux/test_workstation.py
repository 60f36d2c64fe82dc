"""One workstation's life, in order: set up, used, rebooted and removed. Each start is dear under emulation."""

import base64
import json
import re
import shlex
import subprocess

import pytest

from tests.freebsd.remote import CHECKOUT
from tests.linux.workstation import AWKWARD, OPERATOR, PROJECT

SLICE = "/sys/fs/cgroup/keyless.slice/keyless-klt.slice"
WORK = "/var/lib/keyless/sandboxes"
PROFILES = "/sys/kernel/security/apparmor/profiles"
CONFINED_BUBBLEWRAP = ("an enforced bwrap-userns-restrict", f"grep -x 'unpriv_bwrap (enforce)' {PROFILES}")
SUDO_RS = ("sudo-rs", "sudo --version 2>&1 | grep sudo-rs")


def allocate(megabytes):
    return f"dd if=/dev/zero of=/dev/null bs={megabytes}M count=1 iflag=fullblock"


def spawn(count):
    return f"sh -c 'for each in $(seq {count}); do sleep 300 & pids=\"$pids $!\"; done; kill $pids; wait'"


def changes(output):
    return int(re.search(r"^linux +: ok=\d+ +changed=(\d+)", output, re.MULTILINE)[1])


def verify(host, name):
    result = host.run(f"keyless verify {name} --json")
    rows = json.loads(result.stdout)[name]
    return result.returncode, {row["check"]: row["detail"] for row in rows if row["result"] != "pass"}


@pytest.fixture
def swap(host):
    host.sh("fallocate -l 512M /klt-swap; chmod 600 /klt-swap; mkswap /klt-swap; swapon /klt-swap")
    yield
    host.sh("swapoff /klt-swap; rm /klt-swap")


def test_site_sets_it_up_with_a_typed_password_and_then_changes_nothing(site, needs):
    needs("systemd with cgroup v2", "test -d /run/systemd/system -a -f /sys/fs/cgroup/cgroup.controllers")
    assert "Run keyless verify" in site.play()
    assert changes(site.apply("gate,sandboxes")) == 0


def test_a_wrong_password_is_named_at_once(site):
    assert "Incorrect sudo password" in site.play("verify.yml", password="wrong", fails=True)


def test_the_checkouts_settings_take_a_password_on_the_machine_itself(site, needs):
    """As `make demo` does."""
    needs(*SUDO_RS)
    archive = subprocess.check_output(["tar", "-cz", "ansible.cfg", "collections", "plugins/become"], cwd=CHECKOUT)
    unpack = "mkdir -p checkout && cd checkout && base64 -d | tar -xz"
    with site.as_operator(unpack) as ssh:
        assert (ssh.communicate(base64.b64encode(archive).decode())[0], ssh.returncode) == ("", 0)
    command = "cd checkout && LC_ALL=C.UTF-8 ansible localhost -i localhost, -c local -T 120 -bK -m raw -a 'id -un'"
    with site.as_operator(command) as ssh:
        output = ssh.communicate(f"{site.password}\n")[0]
    assert output.split("rc=0 >>")[-1].split() == ["root"], output


def test_the_operator_gets_an_answer_from_the_agent_through_sudo(site):
    with site.as_operator("keyless run klt-agent -- deno-agent 'Say hello.'", "-tt") as ssh:
        prompt = ""
        while not re.search(r"(?i)password.*: $", prompt):
            character = ssh.stdout.read(1)
            assert character, prompt
            prompt += character
        print(site.password, file=ssh.stdin, flush=True)
        output = ssh.stdout.read()
    assert (ssh.returncode, "Say hello." in output) == (0, True), output


def test_eval_needs_no_root(site):
    with site.as_operator("keyless eval --engine deno") as ssh:
        assert json.loads(ssh.communicate("return 6 * 7")[0]) == {"ok": True, "result": 42}


def test_the_hosts_policy_for_bubblewrap_still_holds_for_its_users(site, host, needs):
    needs(*CONFINED_BUBBLEWRAP)
    start = "bwrap --unshare-user --unshare-uts --uid 0 --cap-add ALL --ro-bind / / -- hostname"
    assert host.succeeds(f"runuser -u {OPERATOR} -- {start}")
    assert "must be root" in host.run(f"runuser -u {OPERATOR} -- {start} another").stderr
    copies = "-type f -size $(stat -c %s /usr/bin/bwrap)c -exec cmp -s /usr/bin/bwrap {} ';' -print"
    assert host.sh(f"find /usr/bin /opt/keyless /usr/local {copies}") == "/usr/bin/bwrap"


def test_a_profile_that_is_not_loaded_is_loaded_by_the_next_start(site, host, needs):
    needs(*CONFINED_BUBBLEWRAP)
    host.sh("apparmor_parser --remove /etc/apparmor.d/keyless-bwrap")
    assert site.output("klt", "cat /proc/self/attr/current") == "keyless-bwrap (unconfined)"


def test_limits_hold_after_systemd_reloads_and_spare_the_rest_of_the_session(site, host, swap):
    with site.session("klt") as status:
        host.sh("systemctl daemon-reload; systemctl daemon-reexec")
        assert status(f"test -f {shlex.quote(AWKWARD)}/GPL && echo new > new.txt") == 0
        assert host.sh(f"stat -c %U {PROJECT}/new.txt") == OPERATOR
        assert status(allocate(100)) == 0
        assert status(allocate(400)) == 137
        assert status("test $(ulimit -Hn) = 256") == 0
        assert status(spawn(10)) == 0
        assert status(f"{spawn(70)} 2>/tmp/errors; grep 'Cannot fork' /tmp/errors") == 0
        memory = json.loads(host.sh("keyless status klt --json"))["klt"]["memory"]
        assert 0 < memory["used"] <= memory["limit"]
        assert host.sh(f"cat {SLICE}/*.scope/cgroup.procs")
        assert not host.succeeds("test -e /sys/fs/cgroup/keyless")
    assert site.inside("klt-agent", allocate(400)).returncode == 0


def test_verify_finds_a_lifted_limit_and_its_start_sets_it_again(site, host):
    with site.session("klt"):
        host.sh("systemctl set-property --runtime keyless-klt.slice TasksMax=infinity")
        code, problems = verify(host, "klt")
        assert (code, list(problems)) == (1, ["limits"])
        assert host.sh(f"cat {SLICE}/pids.max") == "60"


def test_nothing_outlives_a_killed_launcher(site, host):
    with site.session("klt") as status:
        assert status("setsid sleep 3000 &") == 0
        first = host.sh("cat /run/keyless/sessions/klt/*/pid")
        host.sh(f"kill -KILL $(ps -o ppid= {first})")
        assert host.eventually(f"grep -x 'populated 0' {SLICE}/cgroup.events")


def test_limits_hold_under_cgroup_v2_without_systemd(host):
    script = f"cat /proc/self/cgroup; {allocate(100)}; echo $?; {allocate(400)}; echo $?"
    start = f"mount -t tmpfs none /run/systemd && keyless run klt -- sh -c {shlex.quote(script)}"
    assert host.sh(shlex.join(["unshare", "--mount", "sh", "-c", start])).split() == [
        "0::/keyless/sandbox-klt",
        "0",
        "137",
    ]
    assert not host.succeeds("test -e /sys/fs/cgroup/keyless")


def answers_ping(host):
    return host.eventually("printf 'PING\\r\\n' | nc -N 127.0.0.1 6379 | grep PONG")


def test_a_declared_service_runs_inside_under_the_limits_and_not_on_the_host(site, host):
    assert answers_ping(host)
    assert not host.succeeds("systemctl is-enabled redis-server || systemctl is-active redis-server")
    assert site.output("klt_live", "cat by-setup; redis-cli -s /tmp/db.socket ping").split() == ["made", "PONG"]
    assert "/keyless-klt_live.slice/" in site.output("klt_live", "cat /proc/self/cgroup")
    assert verify(host, "klt_live") == (0, {})


def test_up_and_down_with_a_writable_directory_of_the_operators(site, host):
    host.sh(f"runuser -u {OPERATOR} -- sh -c 'cd {PROJECT}; echo one > .mcp.json'; keyless up klt")
    host.sh(f"runuser -u {OPERATOR} -- sed -i s/one/two/ {PROJECT}/.mcp.json")
    assert site.output("klt", "touch /tmp/shared; cat .mcp.json") == "two"
    assert "Read-only file system" in site.inside("klt", "test -e /tmp/shared && echo >> .mcp.json").stderr
    host.sh(f"keyless down klt; rm {PROJECT}/.mcp.json")
    assert not host.succeeds("pgrep -f 'keyless --hol[d] klt$'")


def start_task(host, script, *options):
    (name,) = json.loads(host.sh(shlex.join(["keyless", "task", "klt_tasks", "--json", *options, script])))
    return name


def ended(host, name):
    return json.loads(host.run(f"keyless wait {name} --json").stdout)[name]


def test_a_task_outlives_its_login_and_a_command_that_passes_the_memory_limit(host):
    script = f"until test -e go; do sleep 1; done; rm go; {allocate(400)}; echo $? > status"
    name = start_task(host, script, "--check", "grep -x 137 status")
    assert host.eventually(f"keyless show {name} --json | grep '\"running\"'")
    assert "/keyless-tasks.service" in host.sh(f"cat /proc/$(cat /run/keyless/tasks/{name})/cgroup")
    host.reconnect(pause=0)
    host.sh(f"touch {WORK}/{name}/workspace/go")
    record = ended(host, name)
    assert (record["outcome"], record["files"], record["cost"]) == ("done", {"status": "added"}, 0)


def test_an_opening_is_cleared_away_by_a_unit(host):
    host.sh("keyless allow klt_tasks opened.test --for 40s")
    assert host.succeeds("systemctl is-active keyless-gate-timer && grep opened.test /etc/keyless/gate/squid.conf")
    assert host.eventually("! grep opened.test /etc/keyless/gate/squid.conf")


def test_a_reboot_interrupts_a_task_and_the_next_in_line_goes_on(site, host):
    running = start_task(host, "echo so far > work.txt; sleep 3000")
    queued = start_task(host, "true")
    # Under emulation, making room and a copy takes minutes.
    assert any(host.eventually(f"test -s {WORK}/{running}/workspace/work.txt") for _minute in range(10))
    site.reboot()
    record = ended(host, running)
    assert (record["outcome"], record["files"]) == ("interrupted", {"work.txt": "added"})
    assert ended(host, queued)["outcome"] == "done"


def test_after_that_reboot_it_works_with_no_run(site, host):
    assert answers_ping(host)
    assert verify(host, "klt") == (0, {})
    assert site.output("klt-agent", "deno-agent 'Still here.'") == "Still here."


def test_teardown_ends_sessions_and_leaves_no_unit_or_profile(site, host):
    with site.session("klt"):
        site.play("teardown.yml", "--limit", "linux", "-e", "workstation_sandbox_discard_work=true")
    assert host.sh("systemctl list-units --no-legend --state=active,failed 'keyless*'") == ""
    places = "/etc /opt /run /var/lib /etc/apparmor.d /etc/systemd/system /run/systemd/system.control /sys/fs/cgroup"
    assert host.run(f"find {places} -maxdepth 1 -name 'keyless*'").stdout == ""
    assert not host.succeeds(f"grep keyless {PROFILES}")
