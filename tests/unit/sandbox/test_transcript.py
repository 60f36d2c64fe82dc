"""The events have the shapes that the pinned agents print, without the keys that nothing reads."""

import json

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._sandbox.tasks.transcript import OUTPUTS, readable

SESSIONS = {
    "claude-code": [
        {"type": "system", "subtype": "init"},
        {
            "type": "assistant",
            "message": {"content": [{"type": "tool_use", "name": "Bash", "input": {"command": "ls"}}]},
        },
        {"type": "user", "message": {"content": [{"type": "tool_result", "content": "one\ntwo"}]}},
        {"type": "assistant", "message": {"content": [{"type": "text", "text": "Two files."}]}},
        {"type": "result", "is_error": False, "result": "Two files."},
    ],
    "codex": [
        {"type": "turn.started"},
        {"type": "item.started", "item": {"type": "command_execution", "command": "ls", "aggregated_output": ""}},
        {"type": "item.completed", "item": {"type": "command_execution", "aggregated_output": "one\ntwo\n"}},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Two files.\n"}},
        {"type": "turn.completed"},
    ],
    "gemini-cli": [
        {"type": "message", "role": "user", "content": "Count them."},
        {"type": "tool_use", "tool_name": "run_shell_command", "parameters": {"command": "ls"}},
        {"type": "tool_result", "status": "success", "output": "one\ntwo"},
        *({"type": "message", "role": "assistant", "content": each, "delta": True} for each in ("Two", " ", "files.")),
        {"type": "result", "status": "success"},
    ],
    "opencode": [
        {"type": "step_start", "part": {}},
        {"type": "tool_use", "part": {"tool": "bash", "state": {"input": {"command": "ls"}, "output": "one\ntwo\n"}}},
        {"type": "text", "part": {"text": "Two files."}},
    ],
}


def shown(output, *events):
    return "".join(readable(output, json.dumps(each).encode() + b"\n") for each in events)


def said(text):
    return {"type": "text", "part": {"text": text}}


@pytest.mark.parametrize("output", SESSIONS)
def test_every_agents_session_reads_the_same(output):
    assert shown(output, *SESSIONS[output]).lstrip("\n") == "$ ls\n  | one\n  | two\nTwo files.\n"


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("line", ["A warning", "", "[1]", "null", '{"no": "type"}', "[" * 100_000], ids=range(6))
def test_a_line_that_is_no_event_is_kept(output, line):
    assert readable(output, line.encode()) == line + "\n"


def test_an_agent_cannot_steer_the_terminal():
    text = shown("opencode", said("é \x1b]0;title\x07 \x9b2J \ud800")) + readable("text", b"\x1b[2J\xff\n")
    assert text.startswith("é ")
    assert text.replace("\n", "").isprintable()


def test_a_long_result_is_cut_and_says_so():
    state = {"input": {"filePath": "a.txt"}, "output": "line\n" * 100}
    lines = shown("opencode", {"type": "tool_use", "part": {"tool": "read", "state": state}}).splitlines()
    assert lines == ["[read] a.txt", *["  | line"] * 20, "  | (80 more lines)"]


def test_codex_warns_without_failing():
    warning = {"type": "item.completed", "item": {"type": "error", "message": "Unknown model"}}
    assert (
        shown("codex", warning, {"type": "error", "message": "No money"}) == "Warning: Unknown model\nError: No money\n"
    )
