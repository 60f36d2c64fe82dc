"""Tasks from the handover to the record, with the real service, copies, gate and proxy."""

import json
import os
import pwd
import signal
import subprocess

import pytest

from tests.support.deployment import (
    PRICE_OF_A_CALL,
    WORK,
    chat_request,
    eventually,
    forget_spend,
    json_lines,
    keyless,
    running,
    site,
)
from tests.support.tasks import LINGER, answer, clear, ended, has_copy, lingering, runner_of, start, start_lingering
from tests.support.world import ACCOUNT, HOME, as_operator

PROJECT, TOLD = HOME / "errands", HOME / "told.jsonl"
NOTIFY = f"""event=$(cat); echo "$event" >> {TOLD}; case $event in *'# spoil'*) echo no mail >&2; exit 9; esac"""
CALL = "curl -s -o /dev/null " + " ".join(f"'{word}'" for word in chat_request())


def through_sudo():
    return {"env": {"PATH": "/usr/local/bin:/usr/bin:/bin", "SUDO_UID": str(pwd.getpwnam(ACCOUNT).pw_uid)}}


@pytest.fixture(scope="module", autouse=True)
def deployed():
    as_operator("sh", "-ec", f"mkdir {PROJECT}; cd {PROJECT}; git init -q; echo 1 > a; git add a; git commit -qm First")
    as_operator("touch", TOLD)
    forget_spend("errand")
    declared = {"agent": "shell", "workspace": str(PROJECT), "egress": "web.test", "copies": 2, "notify": NOTIFY}
    site({"name": "errand", **declared})
    yield
    clear("errand")
    site({"name": "errand", "state": "absent", "discard": True})
    subprocess.run(["rm", "-rf", PROJECT, TOLD], check=True)


def told(name):
    return [(each["event"], each["host"], each["outcome"]) for each in json_lines(TOLD) if each["name"] == name]


def test_the_record_has_the_work_the_bill_and_plain_text():
    prompt = f"echo 2 > a; git commit -qam Second; echo new > b; {CALL}; printf 'said \\033]0;x\\007' # \x1b[2J $(id)"
    name = start("errand", "--check", "test -f b && echo checked", stdin=b"\xef\xbb\xbf" + prompt.encode() + b"\r\n")
    task = ended(name)
    assert (task["outcome"], task["status"], task["agent_status"], task["check_status"]) == ("done", 0, 0, 0)
    assert (task["prompt"], task["timeout"]) == (prompt + "\n", 7200)
    assert task["files"] == {"a": "changed", "b": "added"}
    assert task["commits"][0]["subject"] == "Second"
    assert (task["cost"], task["input_tokens"], task["calls"]) == (pytest.approx(PRICE_OF_A_CALL), 1000, 1)
    assert task["transcript"].splitlines()[::2] == ["said \\x1b]0;x\\x07", "checked"]
    for words in (("show", name), ("show", name, "--follow"), ("tasks",)):
        shown = keyless(*words).stdout
        assert "done" in shown and "$0.02" in shown and "\x1b" not in shown
    assert not (WORK / "errand/workspace/b").exists()


@pytest.mark.parametrize(
    ("words", "outcome", "status"),
    [
        (["--check", "touch checked", "exit 3"], "failed", 1),
        (["--check", "false", "true"], "check failed", 3),
        (["--budget", "0.03", f"while :; do {CALL}; sleep 0.3; done"], "out of budget", 4),
    ],
)
def test_each_outcome_has_its_status_and_keeps_the_work(words, outcome, status):
    result = keyless("task", "errand", "--wait", "--json", *words[:-1], f"touch made; {words[-1]}")
    (task,) = json.loads(result.stdout).values()
    assert (task["outcome"], result.returncode, task["files"]) == (outcome, status, {"made": "added"})
    assert not lingering()


def test_the_timeout_bounds_the_check_too():
    task = ended(start("errand", "--timeout", "2s", "--check", LINGER, "true"))
    assert (task["outcome"], task["status"], task["unsaved"], lingering()) == ("timed out", 5, [], [])


def test_notify_hears_of_each_host_once_and_of_the_end_as_the_user():
    fetches = "; ".join(f"curl -sk https://{host}/" for host in ("web.test", "other.test", "other.test"))
    name = start("errand", f"{fetches}; {LINGER} # spoil", **through_sudo())
    assert eventually(lambda: told(name)) == [("refused", "other.test:443", None)]
    assert keyless("cancel", name).returncode == 0
    assert not lingering()
    eventually(lambda: len(told(name)) == 2)
    task = ended(name)
    assert told(name)[1] == ("ended", None, "cancelled")
    assert (task["user"], task["status"], task["refused"]) == (ACCOUNT, 6, {"other.test:443": 2})
    assert task["warnings"] == ["The notify command ended with status 9: no mail"]


def test_a_line_forms_and_a_killed_runner_or_a_stop_interrupts():
    killed, stopped = start_lingering("errand"), start_lingering("errand")
    first, dropped, second = answer("task", "errand", "--count", "3", "true")
    eventually(lambda: f"{killed} has a task at work" in answer("show", first)["detail"])
    assert f"{second}: It is in line behind {first}." in keyless("tasks", "errand").stdout
    assert answer("cancel", dropped)[dropped]["started"] is None

    os.kill(runner_of(killed), signal.SIGKILL)
    assert keyless("wait", first, second).returncode == 0
    assert keyless("stop", stopped).returncode == 0
    for name, cause in ((killed, "runner was killed"), (stopped, "`keyless stop`")):
        task = ended(name)
        assert (task["outcome"], task["status"], task["cost"]) == ("interrupted", 7, 0)
        assert cause in task["detail"] and task["files"] == {"work.txt": "added"}
    assert not lingering()
    assert [has_copy(name) for name in (killed, first, dropped, second, stopped)] == [False, False, False, True, True]
    assert f"`keyless show {first}` has its record" in keyless("shell", first).stderr


def test_no_copy_goes_that_is_in_use_or_holds_unsaved_work():
    clear("errand")
    edited, used = answer("task", "errand", "--count", "2", "--wait", "true")
    (WORK / edited / "workspace/later.txt").write_text("by hand")
    with running(used, "sh", "-c", "echo in; read line") as session:
        assert session.stdout.readline() == "in\n"
        name = start("errand", "true")
        reason = eventually(lambda: answer("show", name)["detail"])
        assert f"{edited} holds work that is nowhere else; {used} is in use. Delete one with `keyless rm`" in reason
        session.communicate("\n")
    assert ended(name)["outcome"] == "done"
    assert has_copy(edited) and not has_copy(used)


def test_bad_input_is_refused_before_anything_is_queued(tmp_path):
    before, private = answer("tasks"), tmp_path / "private"
    private.write_text("true")
    private.chmod(0o600)
    for words, status, said in [
        (["errand", " "], 125, "is empty"),
        (["errand", "--file", str(private)], 125, "Permission denied"),
        (["errand", "--budget", "nan", "true"], 2, "amount of dollars"),
        (["builder", "true"], 125, "allows no copies"),
        (["nobody", "true"], 125, "There is no sandbox"),
    ]:
        result = keyless("task", *words, **through_sudo())
        assert (result.returncode, said in result.stderr) == (status, True), result.stderr
    assert answer("tasks").keys() == before.keys()
    assert keyless("task", "errand", "--wait", "--file", str(private)).returncode == 0


def test_it_says_when_the_source_has_moved_on():
    assert "has changed" not in keyless("task", "errand", "--wait", "true").stderr
    as_operator("sh", "-c", "echo 3 > a", cwd=PROJECT)
    result = keyless("task", "errand", "--wait", "grep 1 a")
    assert result.returncode == 0 and "`keyless reset errand --refresh`" in result.stderr
    assert keyless("reset", "errand", "--refresh", "--yes").returncode == 0
    result = keyless("task", "errand", "--wait", "grep 3 a")
    assert result.returncode == 0 and "has changed" not in result.stderr
