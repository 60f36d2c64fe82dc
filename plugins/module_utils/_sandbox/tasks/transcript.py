"""Make what an unattended agent prints readable. It is the sandbox's own text, so nothing here trusts its shape."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from typing import Any

from ..._base.display import as_plain_text, printable

_LINES_OF_A_RESULT = 20
_WIDTH_OF_A_RESULT = 400
Event = dict[str, Any]


class _Piece(str):
    """Text that brings its own line ends, as from an agent that prints a few words at a time."""


def readable(output: str, line: bytes) -> str:
    """One line of the agent's, as text that is safe to print, or nothing. `output` is the catalog's word."""
    text = as_plain_text(line).removesuffix("\n")
    try:
        parts = list(map(_ended, _READERS[output](json.loads(text))))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        # Warnings come as plain lines among the events.
        parts = [text + "\n"]
    # JSON can hold half a surrogate pair, which has no bytes to show.
    shown = (as_plain_text(each.encode("utf-8", "replace")) for each in parts)
    return "".join(printable(each, keep="\n\t\\") for each in shown)


def _ended(part: str) -> str:
    if isinstance(part, _Piece):
        return part
    return part.rstrip("\n") + "\n" if part.strip() else ""


def _call(tool: str, arguments: Any) -> str:
    if isinstance(arguments.get("command"), str):
        return f"$ {arguments['command']}"
    subject = next((arguments[key] for key in ("file_path", "filePath", "path") if key in arguments), None)
    return f"[{tool}] {subject or json.dumps(arguments, ensure_ascii=False)[:_WIDTH_OF_A_RESULT]}"


def _result(text: str) -> str:
    lines = [line[:_WIDTH_OF_A_RESULT] for line in text.strip("\n").splitlines()]
    if (more := len(lines) - _LINES_OF_A_RESULT) > 1:
        lines[_LINES_OF_A_RESULT:] = [f"({more} more lines)"]
    return "\n".join(f"  | {line}" for line in lines)


def _claude_code(event: Event) -> Iterator[str]:
    if event["type"] == "result" and event.get("is_error"):
        yield from (f"Error: {each}" for each in event.get("errors") or ())
    for part in event["message"]["content"] if event["type"] in ("assistant", "user") else ():
        if part["type"] == "text":
            yield part["text"]
        elif part["type"] == "tool_use":
            yield _call(part["name"], part["input"])
        elif part["type"] == "tool_result":
            content = part.get("content") or ""
            yield _result(content if isinstance(content, str) else "\n".join(one.get("text", "") for one in content))


def _codex(event: Event) -> Iterator[str]:
    item = event.get("item", {})
    step = event["type"], item.get("type")
    if step == ("item.started", "command_execution"):
        yield _call("shell", item)
    elif step == ("item.completed", "command_execution"):
        yield _result(item["aggregated_output"])
    elif step == ("item.completed", "agent_message"):
        yield item["text"]
    elif step == ("item.completed", "file_change"):
        yield from (_call(each["kind"], each) for each in item["changes"])
    elif step == ("item.completed", "mcp_tool_call"):
        yield _call(item["tool"], item["arguments"] or {})
    elif step == ("item.completed", "error"):
        yield f"Warning: {item['message']}"
    elif step == ("error", None):
        yield f"Error: {event['message']}"


def _gemini_cli(event: Event) -> Iterator[str]:
    if event["type"] in ("tool_use", "error", "result"):
        yield _Piece("\n")
    if event["type"] == "message" and event["role"] == "assistant":
        yield _Piece(event["content"])
    elif event["type"] == "tool_use":
        yield _call(event["tool_name"], event["parameters"])
    elif event["type"] == "tool_result":
        yield _result(event.get("output") or event.get("error", {}).get("message", ""))
    elif event["type"] == "error" or "error" in event:
        yield f"Error: {event.get('error', event)['message']}"


def _opencode(event: Event) -> Iterator[str]:
    if event["type"] == "text":
        yield event["part"]["text"]
    elif event["type"] == "tool_use":
        state = event["part"]["state"]
        yield _call(event["part"]["tool"], state["input"])
        yield _result(state.get("output") or state.get("error", ""))
    elif event["type"] == "error":
        yield f"Error: {event['error']['data']['message']}"


_READERS: dict[str, Callable[[Event], Iterator[str]]] = {
    "claude-code": _claude_code,
    "codex": _codex,
    "gemini-cli": _gemini_cli,
    "opencode": _opencode,
}
OUTPUTS = ("text", *_READERS)
