"""A task's runner is killed before each of its changes, and so are the dispatcher and the handover."""

import contextlib
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.slow import interrupted, killer
from tests.support.deployment import INVENTORY, WORK, eventually, json_lines, keyless, playbook
from tests.support.tasks import LINGER, answer, clear, ended, has_copy, lingering, runner_of, start, start_lingering
from tests.support.world import HOME, as_operator

SOURCE, TOLD = HOME / "doomed", Path("/tmp/doomed.jsonl")
DECLARED = {"name": "doomed", "agent": "shell", "workspace": str(SOURCE), "copies": 2, "notify": f"cat >> {TOLD}"}
DECLARED["egress"] = ["web.test", "other.test"]
SERVED = {"name": "served", "agent": "shell", "copies": 1, "setup": ["echo ready > made"], "services": {"idle": LINGER}}
# The runner makes the copy and starts the agent in children, so it is also killed at their changes.
HOOK = killer.HOOK.replace("os.getpid() == process and ", "").replace("counts[step] <= 2", "counts[step] <= 1")
# What lies below the code of tasks has kill tests of its own, so one of its changes stands for the rest.
HOOK = HOOK.replace("[event, *lines]", "[each for each in lines if re.search('/tasks/|/making', each)]")


def site(*declared):
    playbook("-i", INVENTORY, "site.yml", "--skip-tags=verify", variables={"extra_sandboxes": declared})


@pytest.fixture(scope="module", autouse=True)
def templates():
    as_operator("sh", "-ec", f"mkdir -p {SOURCE}; cd {SOURCE}; git init -q; git commit -qm First --allow-empty")
    site(DECLARED, SERVED)


def dispatcher():
    return int(subprocess.run(["pgrep", "-of", "keyless --dispatch$"], capture_output=True, text=True).stdout or 0)


@contextlib.contextmanager
def paused():
    pid = eventually(dispatcher)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def is_closed(name):
    return not Path("/var/lib/keyless/open-tasks", name).exists()


def test_a_killed_runner_loses_no_work_and_starts_no_agent_twice():
    words, outcomes = ["--run-task", ""], []
    with contextlib.ExitStack() as pause:

        def prepare():
            pause.enter_context(paused())
            words[1] = start("doomed", "--check", "true", f"echo once >> work.txt; setsid {LINGER} &")

        for step in interrupted.kills(interrupted.COMMAND.read_text(), words, prepare, HOOK):
            pause.close()
            task, work = ended(words[1]), WORK / words[1] / "workspace/work.txt"
            outcomes.append(task["outcome"])
            assert task["outcome"] in ("done", "interrupted"), (step, task)
            assert (task["cost"], task["unsaved"], task["warnings"]) == (0, [], []), step
            assert list(task["files"]) == ["work.txt"] * work.exists(), step
            assert work.read_text() == "once\n" if work.exists() else task["outcome"] == "interrupted", step
            eventually(lambda: is_closed(words[1]))
            assert task["name"] in [each["name"] for each in json_lines(TOLD)], step
            assert len(lingering()) == 1, f"Only the service of the other template may run: {step}"
    print(f"It was killed {len(outcomes)} times, and {outcomes.count('interrupted')} of those interrupted the task.")
    assert {*outcomes} == {"done", "interrupted"}


def test_a_killed_handover_leaves_no_task_that_never_ends():
    clear("doomed")
    kills = list(
        interrupted.kills(interrupted.COMMAND.read_text(), ["task", "doomed", "--count=2", "true"], lambda: None)
    )
    assert kills and keyless("wait").returncode == 0
    assert {each["outcome"] for each in answer("tasks", "doomed").values()} == {"done"}


def test_the_line_goes_on_when_all_is_killed_at_once():
    running = [start_lingering("doomed") for _place in range(2)]
    queued = list(answer("task", "doomed", "--count", "2", "true"))
    eventually(lambda: answer("show", queued[0])["detail"])
    for pid in (dispatcher(), *map(runner_of, [*running, queued[0]])):
        os.kill(pid, signal.SIGKILL)
    tasks = answer("wait", *running, *queued)
    assert [each["outcome"] for each in tasks.values()] == ["interrupted", "interrupted", "done", "done"]
    assert all(tasks[name]["files"] == {"work.txt": "added"} for name in running)
    assert len(lingering()) == 1


def test_a_task_waits_for_the_proxy_and_for_a_stopped_template():
    earlier = [start_lingering("doomed") for _place in range(2)]
    control = ["supervisorctl", "--configuration", "/etc/keyless/supervisord.conf"]
    subprocess.run([*control, "stop", "keyless-proxy"], check=True)
    try:
        assert [each["cost"] for each in answer("cancel", *earlier).values()] == [None, None]
        name = start("doomed", "true")
        eventually(lambda: "does not answer" in answer("show", name)["detail"])
        interrupted.succeeds("stop", "doomed")
    finally:
        subprocess.run([*control, "start", "keyless-proxy"], check=True)
    eventually(lambda: "`keyless start doomed`" in answer("show", name)["detail"])
    interrupted.succeeds("start", "doomed")
    assert ended(name)["outcome"] == "done"
    assert not has_copy(earlier[0]) and answer("show", earlier[0])["cost"] == 0


def test_an_agent_that_floods_and_ignores_signals_is_ended():
    flood, others = "yes $(printf %0999d 0) | head -c 50M", lingering()
    name = start("doomed", f"trap '' TERM; echo first; {flood}; echo last; touch made; {LINGER}")
    eventually((WORK / name / "workspace/made").exists)
    interrupted.succeeds("cancel", name)
    task = ended(name)
    assert (task["outcome"], task["files"], lingering()) == ("cancelled", {"made": "added"}, others)
    assert task["transcript"].startswith("first\n") and task["transcript"].endswith("last\n")
    assert "are left out here" in task["transcript"] and len(task["transcript"]) < 5 << 20


def test_the_services_of_a_copy_run_for_its_task_and_end_with_it():
    task = ended(start("served", "--check", f"pgrep -fx '{LINGER}'", "grep ready made"))
    assert (task["outcome"], task["files"]) == ("done", {})
    assert len(lingering()) == 1
    assert ended(start("served", "true"))["outcome"] == "done"


def test_a_task_outlasts_a_run_of_the_playbook_unless_that_withdraws_something():
    name = start_lingering("doomed")
    site({**DECLARED, "env": {"MORE": "1"}}, SERVED)
    time.sleep(1)
    assert answer("show", name)["state"] == "running"
    site({**DECLARED, "limits": {"open_files": 512}}, SERVED)
    task = ended(name)
    assert (task["outcome"], task["files"]) == ("interrupted", {"work.txt": "added"})
    assert task["detail"].startswith("site.yml stopped it")
