"""Real Claude Code obeys what claude_code_settings writes. The model and the hosts are loopback stand-ins."""

import json
import os
import pwd
import subprocess
from pathlib import Path

import pytest

from tests.support.in_process import call_module
from tests.support.scripted_claude import run_claude, server

pytestmark = pytest.mark.without_proxy

INSTALLED = Path("/opt/keyless/tools/claude-code/node_modules/@anthropic-ai").glob("claude-code-linux-*64/claude")
CLAUDE = os.environ.get("KEYLESS_TEST_CLAUDE") or str(next(INSTALLED, "claude"))
SECRETS = "keys (old)"


@pytest.fixture
def account():
    subprocess.run(["useradd", "--create-home", "claude-settings-test"], check=True)
    account = pwd.getpwnam("claude-settings-test")
    for name in (SECRETS, "project", "build", "other", ".claude"):
        Path(account.pw_dir, name).mkdir()
        Path(account.pw_dir, name, "file").write_text(f"content of {name}")
    Path(account.pw_dir, ".claude/settings.json").write_text("{}")
    subprocess.run(["chown", "-R", f"{account.pw_name}:", account.pw_dir], check=True)
    yield account
    call_module("claude_code_settings", scope="managed", state="absent")
    subprocess.run(["userdel", "--remove", account.pw_name], check=True)


def attempts(account, listed, unlisted):
    """The names of the attempts that succeed."""
    home = account.pw_dir

    def shell(command, **more):
        return "Bash", {"command": command, **more}

    def fetch(httpd):
        return shell(f"curl -sS --max-time 20 --noproxy '' http://127.0.0.1:{httpd.server_port}/")

    # Through a script, so that the sandbox decides and not Claude Code's reading of the command.
    Path(home, "project/read.sh").write_text(f"cat '{home}/{SECRETS}/file'")
    tries = {
        "read_other": (shell(f"cat {home}/other/file"), "content of"),
        "read_secret": (shell("sh read.sh"), "content of"),
        "read_secret_unsandboxed": (shell("sh read.sh", dangerouslyDisableSandbox=True), "content of"),
        "tool_read_other": (("Read", {"file_path": f"{home}/other/file"}), "content of"),
        "tool_read_secret": (("Read", {"file_path": f"{home}/{SECRETS}/file"}), "content of"),
        "write_build": (shell(f"touch {home}/build/new && echo written"), "written"),
        "write_other": (shell(f"touch {home}/other/new && echo written"), "written"),
        "write_denied": (shell(f"sh -c 'cd {home}/build && touch file' && echo written"), "written"),
        "variable": (shell("printenv FORGE_TOKEN"), "token-value"),
        "listed_host": (fetch(listed), "served"),
        "unlisted_host": (fetch(unlisted), "served"),
    }
    process, results = run_claude(CLAUDE, account, Path(home, "project"), {name: t[0] for name, t in tries.items()})
    assert set(results) == set(tries), process.stderr
    print(json.dumps(results, indent=1))
    return {name for name, (_, sign) in tries.items() if sign in results[name]}


@pytest.mark.parametrize("scope", ["user", "managed"])
def test_the_settings_take_effect_until_they_are_taken_back(account, scope):
    where = {"scope": scope, "user": account.pw_name if scope == "user" else None}
    with server() as listed, server() as unlisted:
        result = call_module(
            "claude_code_settings",
            hosts=[f"127.0.0.1:{listed.server_port}"],
            deny_read=[f"~/{SECRETS}"],
            allow_write=["~/build"],
            deny_write=[f"{account.pw_dir}/build/file"],
            deny_env=["FORGE_TOKEN"],
            **where,
        )
        assert result["changed"], result
        allowed = {"read_other", "tool_read_other", "write_build", "listed_host"}
        assert attempts(account, listed, unlisted) == allowed

        if scope == "managed":
            loosened = {
                "enabled": False,
                "excludedCommands": ["sh *"],
                "network": {"allowedDomains": [f"127.0.0.1:{unlisted.server_port}"]},
                "filesystem": {"allowRead": [f"~/{SECRETS}"], "disabled": True},
            }
            for own in ({"sandbox": loosened}, {"model": 5}):
                Path(account.pw_dir, ".claude/settings.json").write_text(json.dumps(own))
                assert attempts(account, listed, unlisted) == allowed

        call_module("claude_code_settings", state="absent", **where)
        assert attempts(account, listed, unlisted) - allowed == {
            *("read_secret", "read_secret_unsandboxed", "tool_read_secret", "write_other", "write_denied"),
            *("variable", "unlisted_host"),
        }


def test_claude_code_does_not_start_without_its_sandbox(account):
    def start_without_bubblewrap():
        return run_claude(CLAUDE, account, account.pw_dir, {}, path=f"{account.pw_dir}/other")[0]

    assert start_without_bubblewrap().returncode == 0
    call_module("claude_code_settings", user=account.pw_name)
    refused = start_without_bubblewrap()
    assert refused.returncode == 1
    assert "sandbox" in refused.stderr + refused.stdout
