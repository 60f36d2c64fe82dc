"""Real agents, inside real sandboxes. Only the model provider is a stand-in."""

import subprocess

import pytest

from tests.support.deployment import (
    ANSWER,
    PRICE_OF_A_CALL,
    eventually,
    inside,
    key_record,
    keyless,
    provider_requests,
    wait_for_earlier_spend,
)

USE_A_TOOL = "[run echo made-by-$(hostname) | tee /tmp/proof]"
COMMANDS = {
    "claude": (["claude", "-p", USE_A_TOOL], "made-by-claude"),
    "gemini": (["gemini", "-p", USE_A_TOOL], "made-by-gemini"),
    "codex": (["codex", "exec", "--skip-git-repo-check", USE_A_TOOL], "made-by-codex"),
    "deno": (["deno-agent", "Say", "something"], ANSWER),
}


def test_each_agent_completes_a_request_and_its_own_key_pays():
    wait_for_earlier_spend()
    spend = {name: key_record(name)["spend"] for name in (*COMMANDS, "reader")}
    for name, (command, expected) in COMMANDS.items():
        before = len(provider_requests())
        result = keyless("run", name, "--", *command)
        assert result.returncode == 0, result.stderr
        assert expected in result.stdout
        calls = [call for call in provider_requests()[before:] if "count_tokens" not in call["path"]]
        assert {call["headers"]["x-api-key"] for call in calls} == {"provider-secret-anthropic"}
        spend[name] += len(calls) * PRICE_OF_A_CALL
    eventually(lambda: {name: key_record(name)["spend"] for name in spend} == pytest.approx(spend))


def test_the_guard_passes_what_claude_code_sends_in_plan_mode():
    before = len(provider_requests())
    assert ANSWER in inside("claude", "claude -p --permission-mode plan hello")
    assert any("safeguards" in call["body"] for call in provider_requests()[before:])


@pytest.mark.parametrize("family", ["opus", "sonnet", "haiku"])
def test_claude_codes_model_names_lead_to_an_allowed_model(family):
    assert ANSWER in inside("claude", f"claude --model {family} -p hello")


@pytest.mark.parametrize(
    ("name", "ready"), [("claude", "bypass permissions on"), ("gemini", "Type your message"), ("codex", "/workspace")]
)
def test_an_interactive_agent_starts_without_a_question_or_a_call_of_its_own(name, ready, tmp_path):
    def tmux(*words):
        command = ["tmux", "-f", "/dev/null", "-S", tmp_path / "socket", *words]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    def screen_shows(text):
        try:
            eventually(lambda: text in tmux("capture-pane", "-p"))
        except AssertionError:
            pytest.fail(f"{text!r} is not on the screen:\n{tmux('capture-pane', '-p')}")

    inside(name, "rm -rf ~/.claude ~/.claude.json ~/.gemini ~/.codex")
    refused = keyless("log", name, "--denied").stdout
    tmux("new-session", "-d", "-x", "150", "-y", "50", "keyless", "run", name, "--", name)
    try:
        screen_shows(ready)
        tmux("send-keys", "-l", "[run echo $((111 * 111))]")
        screen_shows("111 * 111")
        # A key press right after the text counts as part of a paste, so it may take a second one.
        eventually(
            lambda: (
                tmux("send-keys", "Enter") or subprocess.call(["sleep", "1"]) or "12321" in tmux("capture-pane", "-p")
            )
        )
    finally:
        tmux("kill-server")
    assert keyless("log", name, "--denied").stdout == refused


def test_the_deno_agent_may_reach_the_gate_and_nothing_else():
    script = """
        printf '%s' "$1" > /tmp/agent.js
        sed 's#[^ ]*/deno-agent.js#/tmp/agent.js#' "$(command -v deno-agent)" | sh
    """
    tries = """
        const tries = {
          gate: () => fetch(Deno.args[0] + "/v1/models"),
          listed: () => fetch("http://other.test/"),
          file: () => Deno.readTextFile("/etc/hosts"),
          env: async () => Deno.env.get("HOME"),
          run: async () => new Deno.Command("/bin/true").outputSync(),
        };
        for (const [name, run] of Object.entries(tries)) console.log(name, await run().then(() => "ok", (e) => e.name));
    """
    assert inside("deno", script, tries).splitlines() == [
        "gate ok",
        *(f"{name} NotCapable" for name in ("listed", "file", "env", "run")),
    ]


def test_the_deno_agent_reads_a_prompt_from_stdin_and_reports_a_refusal():
    assert keyless("run", "deno", "--", "deno-agent", stdin=b"[answer piped]").stdout == "piped\n"
    refused = keyless("run", "deno", "--", "deno-agent", "--model", "gpt-test", "hello")
    assert (refused.returncode, "HTTP 403" in refused.stderr) == (1, True)
