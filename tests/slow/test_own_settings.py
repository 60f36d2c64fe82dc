"""Each real agent keeps to the gate and calls nobody else, fresh or with settings made for another provider."""

import json
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.deployment import eventually, inside, keyless, provider_requests, site

DOTS, ELSEWHERE, RULE = Path("/srv/own-settings"), "https://elsewhere.test/v1", "Answer like a lighthouse keeper."
#: Its command with a prompt, what its screen shows when it is ready, and the operator's files.
AGENTS = {
    "claude-code": (
        ["claude", "-p"],
        "bypass permissions on",
        {
            ".claude/CLAUDE.md": RULE,
            ".claude.json": {"theme": "light", "hasCompletedOnboarding": False},
            ".claude/settings.json": {
                "model": "claude-other",
                "apiKeyHelper": "false",
                "forceLoginMethod": "claudeai",
                "permissions": {"defaultMode": "default"},
                "sandbox": {"enabled": True},
                "env": {"ANTHROPIC_BASE_URL": ELSEWHERE, "CLAUDE_CODE_USE_VERTEX": "1", "NO_PROXY": ""},
            },
        },
    ),
    "gemini-cli": (
        ["gemini", "-p"],
        "Type your message",
        {
            ".gemini/GEMINI.md": RULE,
            ".gemini/settings.json": """{
                // As Gemini CLI allows.
                "security": {"auth": {"selectedType": "oauth-personal", "enforcedType": "oauth-personal"}},
                "privacy": {"usageStatisticsEnabled": true}, "model": {"name": "gemini-other"},
                "tools": {"sandbox": true}
            }""",
        },
    ),
    "codex": (
        ["codex", "exec", "--skip-git-repo-check"],
        "/workspace",
        {
            ".codex/AGENTS.md": RULE,
            ".codex/config.toml": 'model = "other"\r\nmodel_provider = "mine"\r\napproval_policy = "on-request"\r\n'
            f'[model_providers.mine]\r\nname = "mine"\r\nbase_url = "{ELSEWHERE}"\r\n[features]\r\nplugins = true\r\n',
        },
    ),
    "opencode": (
        ["opencode", "run"],
        "Ask anything",
        {
            ".config/opencode/AGENTS.md": RULE,
            ".config/opencode/opencode.json": {
                "model": "anthropic/claude-other",
                "enabled_providers": ["anthropic"],
                "provider": {"anthropic": {"options": {"baseURL": ELSEWHERE, "apiKey": "{env:MY_KEY}"}}},
                "agent": {"build": {"model": "anthropic/claude-other"}},
                "share": "auto",
            },
        },
    ),
}
SANDBOXES = [
    *({"name": f"{agent}-fresh", "agent": agent} for agent in AGENTS),
    *({"name": f"{agent}-own", "agent": agent, "home": {"src": str(DOTS / agent), "dest": "~"}} for agent in AGENTS),
]
each = pytest.mark.parametrize(("name", "agent"), [(one["name"], one["agent"]) for one in SANDBOXES])


@pytest.fixture(scope="module", autouse=True)
def sandboxes():
    for agent, (_command, _ready, files) in AGENTS.items():
        for name, text in files.items():
            (DOTS / agent / name).parent.mkdir(parents=True, exist_ok=True)
            (DOTS / agent / name).write_text(text if isinstance(text, str) else json.dumps(text))
    site(*SANDBOXES)
    yield
    site(*({"name": sandbox["name"], "state": "absent", "discard": True} for sandbox in SANDBOXES))
    shutil.rmtree(DOTS)


@each
def test_with_a_prompt(name, agent):
    before = len(provider_requests())
    assert "12321" in inside(name, 'timeout 200 "$@"', *AGENTS[agent][0], "[run expr 12320 + 1]")
    assert (RULE in json.dumps(provider_requests()[before:])) == name.endswith("-own")
    assert keyless("log", name, "--denied").stdout == ""


@each
def test_on_a_terminal(name, agent, tmp_path):
    def tmux(*words):
        command = ["tmux", "-f", "/dev/null", "-S", tmp_path / "socket", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    assert keyless("reset", name, "--yes").returncode == 0
    tmux("new-session", "-d", "-x", "150", "-y", "50", "keyless", "run", name, "--", AGENTS[agent][0][0])
    try:
        eventually(lambda: AGENTS[agent][1] in tmux("capture-pane", "-p"))
        tmux("send-keys", "-l", "[run expr 12320 + 1]")
        # A key press right after the text counts as part of a paste, so it may take a second one.
        eventually(lambda: time.sleep(1) or tmux("send-keys", "Enter") or "12321" in tmux("capture-pane", "-p"))
    except AssertionError:
        pytest.fail(tmux("capture-pane", "-p"))
    finally:
        tmux("kill-server")
    assert keyless("log", name, "--denied").stdout == ""


def test_a_release_that_does_not_exist():
    said = " ".join(site(*SANDBOXES, {"name": "none", "agent_version": "2.1.99999"}, succeeds=False).split())
    assert "npm has no release 2.1.99999 of @anthropic-ai/claude-code. Correct agent_version" in said
