"""Copies and tasks on a real FreeBSD kernel. Only the model provider is a stand-in. The tests build on one another."""

import json
import re
import shlex
import sys

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._systems.accounts import SPARE_IDS

from tests.freebsd.deployment import JAILS, OUTSIDE, changes
from tests.freebsd.run import background
from tests.freebsd.test_agents import KEYLESS, MODEL
from tests.support.provider import INPUT_TOKENS, OUTPUT_TOKENS

AGENT, ROUTED, LOOPBACK = "klt-agent", "klt-mould", "klt-loop"
PROJECT, USER, OWN = "/klt-project", "klt-user", "/home/klt-user/own"
SANDBOXES = [
    {"name": AGENT, "agent": "claude-code", "copies": 1, "notify": "cat > /tmp/klt-told"},
    {"name": ROUTED, "copies": 6, "setup": "echo prepared | tee ~/prepared > /tmp/prepared"},
    {"name": LOOPBACK, "copies": 2, "network": "loopback"},
]
PRICE = {"input": 10, "output": 100}
COST_OF_A_CALL = (INPUT_TOKENS * PRICE["input"] + OUTPUT_TOKENS * PRICE["output"]) / 1e6
GIT = "git -c user.name=Tester -c user.email=tester@example.org"
MAKE_PROJECTS = f"""
zfs create -o mountpoint={PROJECT} $(zpool list -H -o name | head -n 1){PROJECT}
cd {PROJECT}; echo first > index.html; git init -q; git add .; {GIT} commit -qm First
pw useradd {USER} -m
install -d -o {USER} {OWN}; echo mine > {OWN}/index.html; install -m 660 -g wheel /etc/hosts {OWN}/roots
"""
# It serves on port 8000 until it is told to end.
LINGER = """echo "$(hostname)" > work
python3 -c 'import socket, time; s = socket.create_server(("", 8000)); open("/tmp/up", "w"); time.sleep(9999)' &
until [ -e /tmp/end ]; do sleep 3; done
"""
KEEP_CALLING = """python3 - <<'END'
import json, os, urllib.request as u
body = json.dumps({"model": "claude-test", "max_tokens": 100, "messages": [{"role": "user", "content": "go on"}]})
url = os.environ["KEYLESS_MODEL_URL"] + "/v1/messages"
for call in range(20):
    u.urlopen(u.Request(url, body.encode(), {"Content-Type": "application/json"})).read()
END
"""
TUNNEL = f"""
import os, socket, sys, urllib.parse
gate = urllib.parse.urlsplit(os.environ["https_proxy"])
with socket.create_connection((gate.hostname, gate.port), 300) as line, line.makefile() as answers:
    line.sendall(b"CONNECT {OUTSIDE}:8080 HTTP/1.0\\r\\n\\r\\n")
    print(answers.readline().split()[1])
    try:
        print("hello" in answers.read())
    except ConnectionResetError:
        print("reset")
"""


@pytest.fixture(scope="module")
def site(site, tmp_path_factory):
    log = tmp_path_factory.mktemp("provider") / "log"
    site.sandboxes = [{**each, "workspace": PROJECT, "models": [MODEL["name"]]} for each in SANDBOXES]
    site.models += [{**MODEL, "price": PRICE}]
    site.variables = {"host_bootstrap_linux": True}
    if not site.host.succeeds(f"test -d {PROJECT}"):
        site.host.sh(MAKE_PROJECTS)
    with background(sys.executable, "-m", "tests.support.provider", "--log", log):
        site.play("site.yml", "--skip-tags", "verify")
        site.open_tunnel()
        yield site
    site.play("teardown.yml", "--limit", "freebsd", agent_jail_discard_work=True)


def keyless(site, *words):
    return site.host.sh(shlex.join([KEYLESS, *words]))


def as_user(site, *words):
    """As sudo runs it."""
    return site.host.run(f"cd {OWN} && SUDO_UID=$(id -u {USER}) {shlex.join([KEYLESS, *words])}")


def start(site, origin, prompt, *options):
    return list(json.loads(keyless(site, "task", origin, "--json", *options, "--", prompt)))


def await_lingering(site, *names):
    for name in names:
        is_up = any(site.host.eventually(f"test -e {JAILS}/{name}/root/tmp/up") for _round in range(5))
        assert is_up, keyless(site, "show", name)


def ended(site, name):
    status = site.host.run(f"{KEYLESS} wait {name}").returncode
    return {**json.loads(keyless(site, "show", name, "--json")), "status": status}


def running(site, template):
    tasks = json.loads(keyless(site, "tasks", template, "--json"))
    return [name for name, task in tasks.items() if task["state"] == "running"]


def origin(site, name, part):
    return site.host.sh(f"zfs get -H -o value origin {JAILS}/{name}/{part}")


def work_of(site, name):
    """From inside, so its dataset is still mounted there."""
    return site.output(name, "cat index.html work").split()


def test_claude_code_does_a_task_and_its_branch_is_fetched(site):
    steps = ["uname -s > system && git add system && git commit -qm 'Name the system'", "echo later > uncommitted"]
    [name] = start(site, AGENT, f"[steps {json.dumps(steps)}]", "--check", "test -s system -a -s uncommitted")
    task = ended(site, name)
    assert (task["outcome"], task["status"], task["check_status"], task["unsaved"]) == ("done", 0, 0, []), task
    assert task["calls"] > len(steps)
    assert task["cost"] == pytest.approx(task["calls"] * COST_OF_A_CALL)
    assert "Name the system" in task["transcript"]
    assert (site.host.eventually(f"grep -q {name} /tmp/klt-told"), task["warnings"]) == (True, [])
    site.host.sh(f"cd {PROJECT}; {KEYLESS} fetch {name}")
    shown = site.host.sh(f"cd {PROJECT}; git show keyless/{name}:system keyless/{name}:uncommitted; git status -s")
    assert shown.split() == ["FreeBSD", "later"]
    assert site.host.sh(f"git -C {PROJECT} log -1 --format=%s keyless/{name}^") == "Name the system"


@pytest.mark.parametrize("template", [ROUTED, LOOPBACK])
def test_copies_are_clones_and_reach_only_themselves_and_the_gate(site, template):
    first, second = start(site, template, LINGER, "--count", "2")
    await_lingering(site, first, second)
    links = site.links()
    for name, sibling in ((first, second), (second, first)):
        for part in ("root", "workspace"):
            assert origin(site, name, part).endswith(f"/jails/{template}/{part}@baseline")
        assert work_of(site, name) == ["first", name]
        own, other = (f"tcp/{links[each]['address']}/8000" for each in (name, sibling))
        gate, outside = "tcp/10.213.0.1/21002", f"tcp/{OUTSIDE}/8080"
        assert site.reached(f"{KEYLESS} run {name} --", [own, other, gate, outside]) == {own, gate}
        assert site.output(name, "pgrep -f 'create_[s]erver' | wc -l") == "1"
    rows = json.loads(keyless(site, "verify", first, "--json"))[first]
    assert {row["check"]: row["result"] for row in rows}["another jail"] == "pass"


def test_a_copy_owns_what_the_setup_made_in_the_home(site):
    script = "echo again | tee -a ~/prepared /tmp/prepared >/dev/null; cat ~/prepared /tmp/prepared"
    assert site.output(running(site, ROUTED)[0], script).split() == ["prepared", "again", "again"]


def test_an_opening_is_for_one_copy_and_its_tunnel_ends_with_it(site):
    first, second = running(site, ROUTED)

    def tunnel(name):
        return site.output(name, "python3 -", TUNNEL).split()

    assert tunnel(first)[0] == "403"
    keyless(site, "allow", first, f"{OUTSIDE}:8080", "--for", "60s")
    assert tunnel(second)[0] == "403"
    # The server never closes it.
    assert tunnel(first) in (["200", "True"], ["200", "reset"])
    assert tunnel(first)[0] == "403"


def test_two_runs_of_the_playbook_change_nothing_and_end_no_task(site):
    before = site.host.sh("jls jid name")
    assert [changes(site.apply("bootstrap,firewall,gate,sandboxes")) for _run in range(2)] == [0, 0]
    assert (site.host.sh("jls jid name"), len(running(site, ROUTED))) == (before, 2)


def test_the_template_is_reset_and_refreshed_under_running_tasks(site):
    names = running(site, ROUTED)
    site.output(ROUTED, "touch spoilt")
    keyless(site, "reset", ROUTED, "--yes")
    site.host.sh(f"echo second > {PROJECT}/index.html")
    keyless(site, "reset", ROUTED, "--refresh", "--yes")
    assert site.output(ROUTED, "ls; cat index.html").split() == ["index.html", "second"]
    assert running(site, ROUTED) == names
    assert [work_of(site, name) for name in names] == [["first", name] for name in names]
    assert "/keyless.origins/" in origin(site, names[0], "workspace")


def test_a_task_ends_with_its_budget(site):
    [name] = start(site, ROUTED, KEEP_CALLING, "--budget", str(2.5 * COST_OF_A_CALL))
    task = ended(site, name)
    assert (task["outcome"], task["status"]) == ("out of budget", 4), task
    assert COST_OF_A_CALL <= task["cost"] <= 3.001 * COST_OF_A_CALL
    keyless(site, "rm", name, "--yes")


def test_the_figures_for_prometheus_have_the_copies_and_tasks(site):
    text = keyless(site, "status", "--prometheus")
    assert all(f'sandbox="{name}"' in text for name in running(site, ROUTED))
    assert re.search(rf'^keyless_tasks\{{.*"{ROUTED}".*"out_of_budget".*\}} 1$', text, re.MULTILINE), text


def test_the_ids_under_which_git_reads_a_copy_are_no_ones(site):
    entries = site.host.sh("getent passwd; getent group").splitlines()
    taken = {int(line.split(":")[2]) for line in entries}
    assert (0 in taken, taken & set(SPARE_IDS)) == (True, set())


def test_here_reads_as_its_user_and_can_be_deleted_under_its_task(site):
    first_use = as_user(site, "here", "--from", ROUTED, "--", "sh", "-c", "hostname; ls")
    assert "cannot read these, so they were left out: ['roots']" in first_use.stderr
    here, listed = first_use.stdout.split()
    assert (listed, as_user(site, "here", "--", "hostname").stdout.strip()) == ("index.html", here)
    [name] = json.loads(as_user(site, "task", ".", "--json", LINGER).stdout)
    await_lingering(site, name)
    assert origin(site, name, "workspace").endswith(f"/{here}/workspace@baseline")
    keyless(site, "rm", here, "--yes")
    assert not site.host.succeeds(f"test -e {JAILS}/{here}")
    assert work_of(site, name) == ["mine", name]
    site.output(name, "touch /tmp/end")
    assert ended(site, name)["outcome"] == "done"
    keyless(site, "rm", name, "--yes")
    assert not site.host.succeeds(f"zfs list -H -o name | grep -w -e {here} -e {name}")


def test_a_task_in_a_changed_directory_has_its_present_files(site):
    here = as_user(site, "here", "--from", ROUTED, "--", "hostname").stdout.strip()
    site.host.sh(f"echo edited > {OWN}/index.html")
    [name] = json.loads(as_user(site, "task", ".", "--json", "cp index.html work").stdout)
    assert ended(site, name)["files"] == {"work": "added"}
    assert (work_of(site, name), site.output(here, "cat index.html")) == (["edited", "edited"], "mine")
    for each in (name, here):
        keyless(site, "rm", each, "--yes")


def test_a_reboot_interrupts_a_task_and_its_work_is_saved(site):
    names = [*running(site, ROUTED), *running(site, LOOPBACK)]
    [queued] = start(site, LOOPBACK, "echo done > afterwards")
    site.reboot()
    for name in names:
        task = ended(site, name)
        assert (task["outcome"], task["status"], bool(task["head"])) == ("interrupted", 7, True), task
    assert ended(site, queued)["outcome"] == "done"
    assert work_of(site, names[0]) == ["first", names[0]]
    assert site.reached(f"{KEYLESS} run {names[0]} --", [f"tcp/{OUTSIDE}/8080"]) == set()
    assert site.host.sh(f"cd {PROJECT}; {KEYLESS} fetch {names[0]} >&2; git show keyless/{names[0]}:work") == names[0]


def test_a_deleted_template_leaves_its_copies_and_they_leave_nothing(site):
    names = re.findall(rf"^{ROUTED}-\d+$", site.host.sh(f"ls {JAILS}"), re.MULTILINE)
    site.sandbox(ROUTED).update(state="absent")
    site.apply("firewall,gate,sandboxes")
    assert not site.host.succeeds(f"test -e {JAILS}/{ROUTED} || jls name | grep {ROUTED}")
    assert [site.host.sh(f"cat {JAILS}/{name}/workspace/work") for name in names] == names != []
    for name in names:
        keyless(site, "rm", name, "--yes")
    left = site.host.sh("zfs list -H -t all -o name; pfctl -a '*' -sr; rctl; cat /var/lib/keyless/firewall/links.json")
    assert re.findall(rf".*(?:{ROUTED}|keyless\.origins|copied-by).*", left) == []
