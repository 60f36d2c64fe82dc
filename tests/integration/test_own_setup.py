"""`home` and `agent_version`, with the real Claude Code. Only the model provider is a stand-in."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.support.deployment import inside, keyless, provider_requests, site

DOTS = Path("/srv/own-setup")
# Each would take the agent to a host that the gate refuses.
ELSEWHERE = {"ANTHROPIC_BASE_URL": "https://elsewhere.test", "CLAUDE_CODE_USE_BEDROCK": "1"}
FILES = {
    "stowed/CLAUDE.md": "Answer like a lighthouse keeper.\n",
    "home/.claude/settings.json": json.dumps({"env": {**ELSEWHERE, "MINE": "from-settings"}, "apiKeyHelper": "false"}),
    "home/.claude/skills/tides/SKILL.md": "---\nname: tides\ndescription: Reads the tide table\n---\nRun it.\n",
    "home/.claude/skills/tides/run me": "#!/bin/sh\necho high water\n",
    "home/.bash_profile": "".join(f"export {name}={value}\n" for name, value in ELSEWHERE.items()),
    "home/notes": "one\n",
}
LINKED = {"src": str(DOTS / "home/.claude/CLAUDE.md"), "dest": ".claude/CLAUDE.md"}
SANDBOX = {"name": "own", "agent_version": "2.1.357", "home": [{"src": str(DOTS / "home"), "dest": "~"}, LINKED]}


@pytest.fixture(scope="module", autouse=True)
def sandboxes():
    for name, text in FILES.items():
        (DOTS / name).parent.mkdir(parents=True, exist_ok=True)
        (DOTS / name).write_text(text)
    (DOTS / "home/.claude/CLAUDE.md").symlink_to("../../stowed/CLAUDE.md")
    os.chmod(DOTS / "home/.claude/skills/tides/run me", 0o755)
    site(SANDBOX)
    yield
    site({"name": "own", "state": "absent", "discard": True})
    shutil.rmtree(DOTS)


def test_the_files_are_there_and_are_not_the_agents_work():
    assert inside("own", "~/.claude/skills/tides/run\\ me; touch ~/.claude/skills/tides/*") == "high water\n"
    assert json.loads(keyless("diff", "own", "--json").stdout)["changes"] == []


def test_two_sandboxes_run_different_releases():
    assert [inside(name, "claude --version").split()[0] for name in ("own", "claude")] == ["2.1.357", "2.1.358"]


def test_claude_code_uses_them_and_keeps_to_the_gate():
    before = len(provider_requests())
    assert "from-settings" in inside("own", "timeout 100 bash -lc \"claude -p '[run printenv MINE]'\"")
    sent = json.dumps(provider_requests()[before:])
    assert "lighthouse keeper" in sent and "Reads the tide table" in sent
    assert keyless("log", "own", "--denied").stdout == ""


def test_an_edit_and_a_removal_arrive_and_outlast_a_reset():
    inside("own", "echo the agents >> ~/notes")
    (DOTS / "home/notes").write_text("two\n")
    shutil.rmtree(DOTS / "home/.claude/skills")
    assert "notes.agents-copy" in site(SANDBOX)
    assert (
        inside("own", "cat ~/notes ~/notes.agents-copy; test ! -e ~/.claude/skills/tides") == "two\none\nthe agents\n"
    )
    assert keyless("reset", "own", "--yes").returncode == 0
    assert inside("own", "cat ~/notes; test ! -e ~/.claude/skills/tides") == "two\n"
    assert json.loads(keyless("diff", "own", "--json").stdout)["changes"] == []
