"""Real Claude Code and Codex make three attempts at once. Only the provider and the internet are stand-ins."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.deployment import (
    PRICE_OF_A_CALL,
    WORK,
    eventually,
    forget_spend,
    key_record,
    keyless,
    site,
)
from tests.support.tasks import clear, ended, start
from tests.support.world import ACCOUNT, HOME, as_operator

PROJECT = HOME / "sums"
SUDO_RULE = Path("/etc/sudoers.d/keyless-attempts")
CHECK = "sh test.sh"
MEND = "echo 'echo $(($1 + $2))' > add.sh"
TEMPLATES = {"with-claude": "claude-code", "with-codex": "codex"}
BUDGET = 0.15
AWAIT_THE_OTHERS = "touch ~/.waiting; while test -e ~/.waiting; do sleep 0.2; done"


def steps(*commands):
    return f"Make the test pass. [steps {json.dumps([AWAIT_THE_OTHERS, *commands])}]"


PROMPTS = {
    "passes": steps(f"{MEND} && git commit -qam 'Add, and do not subtract'", "echo left > notes.txt"),
    "overspends": steps(*(f"echo {number} >> attempts.txt" for number in range(40))),
    "is refused": steps(
        "curl -fsSk https://other.test/ || echo no way",
        "until curl -fsk -o page.txt https://other.test/; do sleep 1; done",
        MEND,
    ),
}


@pytest.fixture(scope="module")
def deployed():
    script = f"""
        mkdir {PROJECT} && cd {PROJECT} && git init -q
        echo 'echo $(($1 - $2))' > add.sh
        echo 'test "$(sh add.sh 2 3)" = 5' > test.sh
        git add -A && git commit -qm First
    """
    as_operator("sh", "-ec", script)
    SUDO_RULE.write_text(f"{ACCOUNT} ALL=(root) NOPASSWD: /usr/local/bin/keyless\n")
    forget_spend(*TEMPLATES)
    site(*({"name": name, "agent": agent, "workspace": str(PROJECT), "copies": 3} for name, agent in TEMPLATES.items()))
    yield
    for template in TEMPLATES:
        clear(template)
    site(*({"name": name, "state": "absent", "discard": True} for name in TEMPLATES))
    subprocess.run(["rm", "-rf", PROJECT, SUDO_RULE], check=True)


@pytest.fixture(scope="module", params=TEMPLATES)
def attempts(deployed, request):
    """The template, and each attempt's record."""
    names = {}
    for kind, prompt in PROMPTS.items():
        bound = ["--budget", str(BUDGET)] * (kind == "overspends")
        names[kind] = start(request.param, "--check", CHECK, *bound, prompt)
    marks = [WORK / name / "home/.waiting" for name in names.values()]
    eventually(lambda: all(mark.exists() for mark in marks))
    for mark in marks:
        mark.unlink()
    eventually(lambda: "other.test" in keyless("log", names["is refused"], "--denied").stdout)
    allowed = keyless("allow", names["is refused"], "other.test")
    assert allowed.returncode == 0, allowed.stderr
    return request.param, {kind: ended(name) for kind, name in names.items()}


def test_the_records_say_what_became_of_each(attempts):
    _template, records = attempts
    assert {kind: (each["outcome"], each["status"]) for kind, each in records.items()} == {
        "passes": ("done", 0),
        "overspends": ("out of budget", 4),
        "is refused": ("done", 0),
    }
    assert {kind: list(each["refused"]) for kind, each in records.items()} == {
        "passes": [],
        "overspends": [],
        "is refused": ["other.test:443"],
    }
    assert sorted(records["passes"]["files"]) == ["add.sh", "notes.txt"]
    assert sorted(records["is refused"]["files"]) == ["add.sh", "page.txt"]


def test_their_costs_add_up_to_the_keys_spend(attempts):
    template, records = attempts
    assert records["passes"]["cost"] == pytest.approx(4 * PRICE_OF_A_CALL)
    assert PRICE_OF_A_CALL <= records["overspends"]["cost"] <= BUDGET + PRICE_OF_A_CALL
    total = sum(each["cost"] for each in records.values())
    eventually(lambda: key_record(template)["spend"] == pytest.approx(total))


def test_the_transcript_reads_as_a_session(attempts):
    shown = keyless("show", attempts[1]["is refused"]["name"]).stdout
    assert "  | no way" in shown
    assert "Tool said" in shown
    assert '"type"' not in shown


def test_the_fetched_branch_passes_its_tests(attempts, tmp_path):
    name = attempts[1]["passes"]["name"]
    fetched = as_operator("/usr/local/bin/keyless", "fetch", name, cwd=PROJECT)
    assert f"keyless/{name}" in fetched
    assert as_operator("git", "status", "--porcelain", cwd=PROJECT) == ""
    assert as_operator("git", "log", "--format=%s", f"..keyless/{name}^", cwd=PROJECT) == "Add, and do not subtract\n"
    for branch, status in (("HEAD", 1), (f"keyless/{name}", 0)):
        files = as_operator("git", "archive", branch, cwd=PROJECT)
        subprocess.run(["tar", "-x"], input=files.encode(), cwd=tmp_path, check=True)
        assert subprocess.run(CHECK.split(), cwd=tmp_path, check=False).returncode == status
