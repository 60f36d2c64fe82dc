"""A reply with thoughts, text and tool calls, in each vendor's format. Each yields the whole body, or its events."""

import json
import uuid

from .rules import SIGNATURE

_OUTPUT_TOKENS = 100


def _id(prefix):
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def _event(data):
    return (f"event: {data['type']}\n" if "type" in data else "") + f"data: {json.dumps(data)}\n\n"


def _halves(arguments):
    text = json.dumps(arguments) if arguments else ""
    return text[: len(text) // 2], text[len(text) // 2 :]


def anthropic(reply, body, stream):
    thinks = body.get("thinking", {}).get("type") in ("enabled", "adaptive")
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": SIGNATURE}] if thinks else []
    blocks += [{"type": "text", "text": reply.text}] if reply.text else []
    blocks += [{"type": "tool_use", "id": _id("toolu"), "name": name, "input": given} for name, given in reply.calls]
    stop = {"stop_reason": "tool_use" if reply.calls else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": reply.tokens, "output_tokens": _OUTPUT_TOKENS}
    message = {"id": _id("msg"), "type": "message", "role": "assistant", "model": body["model"], "usage": usage}
    if not stream:
        yield json.dumps({**message, **stop, "content": blocks})
        return
    yield _event({"type": "message_start", "message": {**message, "content": []}})
    for index, block in enumerate(blocks):
        if block["type"] == "tool_use":
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": half} for half in ("", *_halves(block["input"]))]
        else:
            empty = {name: "" for name in block if name != "type"}
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
        yield _event({"type": "content_block_start", "index": index, "content_block": {**block, **empty}})
        yield from (_event({"type": "content_block_delta", "index": index, "delta": delta}) for delta in deltas)
        yield _event({"type": "content_block_stop", "index": index})
    yield _event({"type": "message_delta", "delta": stop, "usage": usage})
    yield _event({"type": "message_stop"})


def openai_chat(reply, body, stream):
    head = {"id": _id("chatcmpl"), "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": reply.tokens, "completion_tokens": _OUTPUT_TOKENS}
    usage["total_tokens"] = sum(usage.values())
    finish = "tool_calls" if reply.calls else "stop"

    def call(name, text):
        return {"id": _id("call"), "type": "function", "function": {"name": name, "arguments": text}}

    if not stream:
        calls = [call(name, json.dumps(given)) for name, given in reply.calls]
        message = {"role": "assistant", "content": reply.text or None, "tool_calls": calls or None}
        choice = {"index": 0, "message": message, "finish_reason": finish}
        yield json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        return
    head["object"] = "chat.completion.chunk"
    deltas = [{"role": "assistant", "content": reply.text or None}]
    for index, (name, given) in enumerate(reply.calls):
        pieces = [call(name, ""), *({"function": {"arguments": half}} for half in _halves(given))]
        deltas += [{"tool_calls": [{"index": index, **piece}]} for piece in pieces]
    yield from (_event({**head, "choices": [{"index": 0, "delta": delta}]}) for delta in deltas)
    yield _event({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    if body.get("stream_options", {}).get("include_usage"):
        yield _event({**head, "choices": [], "usage": usage})
    yield "data: [DONE]\n\n"


def openai_responses(reply, body, stream):
    sealed = {"encrypted_content": SIGNATURE} if "reasoning.encrypted_content" in (body.get("include") or ()) else {}
    items = [{"type": "reasoning", "id": _id("rs"), "summary": [], **sealed}]
    part = {"type": "output_text", "text": reply.text, "annotations": []}
    if reply.text:
        items += [{"type": "message", "id": _id("msg"), "role": "assistant", "status": "completed", "content": [part]}]
    for name, given in reply.calls:
        call = {"type": "function_call", "id": _id("fc"), "call_id": _id("call"), "status": "completed"}
        items.append({**call, "name": name, "arguments": json.dumps(given)})
    usage = {"input_tokens": reply.tokens, "output_tokens": _OUTPUT_TOKENS}
    usage |= {"total_tokens": sum(usage.values()), "input_tokens_details": {"cached_tokens": 0}}
    usage |= {"output_tokens_details": {"reasoning_tokens": 0}}
    head = {"id": _id("resp"), "object": "response", "created_at": 1, "model": body["model"]}
    response = {**head, "status": "completed", "output": items, "usage": usage}
    if not stream:
        yield json.dumps(response)
        return
    yield _event({"type": "response.created", "response": {**head, "status": "in_progress", "output": []}})
    for index, item in enumerate(items):
        place = {"output_index": index, "item_id": item["id"]}
        empty = {"message": {"content": []}, "function_call": {"arguments": ""}}.get(item["type"], {})
        yield _event({"type": "response.output_item.added", "output_index": index, "item": {**item, **empty}})
        if item["type"] == "message":
            place["content_index"] = 0
            yield _event({"type": "response.content_part.added", **place, "part": {**part, "text": ""}})
            yield _event({"type": "response.output_text.delta", **place, "delta": reply.text})
            yield _event({"type": "response.output_text.done", **place, "text": reply.text})
        elif item["type"] == "function_call":
            for half in _halves(json.loads(item["arguments"])):
                yield _event({"type": "response.function_call_arguments.delta", **place, "delta": half})
            yield _event({"type": "response.function_call_arguments.done", **place, "arguments": item["arguments"]})
        yield _event({"type": "response.output_item.done", "output_index": index, "item": item})
    yield _event({"type": "response.completed", "response": response})


def gemini(reply, _body, stream):
    calls = [{"functionCall": {"name": name, "args": given}} for name, given in reply.calls]
    for first in calls[:1]:
        first["thoughtSignature"] = SIGNATURE
    parts = [{"text": reply.text}] * bool(reply.text) + calls
    usage = {"promptTokenCount": reply.tokens, "candidatesTokenCount": _OUTPUT_TOKENS}
    usage["totalTokenCount"] = sum(usage.values())

    def response(parts, **more):
        candidate = {"index": 0, "content": {"role": "model", "parts": parts}, **more}
        return {"candidates": [candidate], "usageMetadata": usage}

    if not stream:
        yield json.dumps(response(parts, finishReason="STOP"))
        return
    yield from (_event(response([part])) for part in parts)
    yield _event(response([{"text": ""}], finishReason="STOP"))


def ollama(reply, body, stream):
    def line(message, **more):
        message = {"role": "assistant", "content": "", **message}
        return json.dumps({"model": body["model"], "message": message, "done": False, **more}) + "\n"

    thoughts = {"thinking": "Hm."} if body.get("think") else {}
    calls = [
        {"id": _id("call"), "function": {"index": index, "name": name, "arguments": given}}
        for index, (name, given) in enumerate(reply.calls)
    ]
    end = {"done": True, "done_reason": "stop", "prompt_eval_count": reply.tokens, "eval_count": _OUTPUT_TOKENS}
    if not stream:
        yield line({**thoughts, "content": reply.text, **({"tool_calls": calls} if calls else {})}, **end)
        return
    yield from map(line, [thoughts, {"content": reply.text}, *({"tool_calls": [call]} for call in calls)])
    yield line({}, **end)
