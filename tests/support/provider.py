"""A stand-in model provider that speaks the Anthropic, OpenAI, Gemini and Ollama formats.

    python -m tests.support.provider --port 9100 --log FILE

It appends each request to FILE as a line of JSON, and reports 1000 input and 100 output tokens. It answers
"The stand-in model answers.", unless the user's last text holds a directive:

    [answer TEXT]    answer TEXT
    [stream N]       N chunks "chunk-i " (from 0), a quarter of a second apart
    [hold PATH]      "before ", then "after" once the file PATH exists
    [silent N]       send nothing, not even headers, for N seconds
    [cached N]       report N of the input tokens as read from the provider's cache
    [run COMMAND]    call the client's shell tool, then answer "Tool said: " and its result (Anthropic format)
    [steps JSON]     likewise, for each command of a list in turn

A request that holds `[story TOKENS IMAGE]` anywhere is judged and answered by tests.support.vendors.
"""

import argparse
import contextlib
import json
import re
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support import vendors

ANSWER = "The stand-in model answers."
INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100
HOLD_SECONDS = 900


def texts(content):
    if isinstance(content, str):
        return [content]
    return [part["text"] for part in content or () if isinstance(part, dict) and isinstance(part.get("text"), str)]


def directive(name, text):
    """The directive's argument, in which brackets may nest."""
    start = text.rfind(f"[{name} ")
    depth = 0
    for index in range(start, len(text)) if start >= 0 else ():
        depth += {"[": 1, "]": -1}.get(text[index], 0)
        if depth == 0:
            return text[start + len(name) + 2 : index]
    return None


class Turn:
    """What the request asks for, whatever its format."""

    def __init__(self, body):
        messages = body.get("messages") or body.get("contents") or body.get("input") or []
        if isinstance(messages, str):
            messages = [{"content": messages}]
        self.body, self.prompt, self.tool_result, self.steps_done = body, "", None, 0
        for message in messages:
            content = message.get("content") or message.get("parts") or []
            if message.get("role", "user") != "user":
                continue
            results = [part for part in content if isinstance(part, dict) and part.get("type") == "tool_result"]
            if results:
                self.tool_result = "\n".join(text for result in results for text in texts(result.get("content")))
                self.steps_done += 1
            elif texts(content):
                self.prompt, self.tool_result, self.steps_done = "\n".join(texts(content)), None, 0
        self.cached = int(directive("cached", self.prompt) or 0)

    def chunks(self):
        if self.tool_result is not None:
            yield f"Tool said: {self.tool_result}"
        elif (count := directive("stream", self.prompt)) is not None:
            for index in range(int(count)):
                time.sleep(0.25 if index else 0)
                yield f"chunk-{index} "
        elif (path := directive("hold", self.prompt)) is not None:
            yield "before "
            deadline = time.monotonic() + HOLD_SECONDS
            while not Path(path).exists() and time.monotonic() < deadline:
                time.sleep(0.05)
            yield "after"
        else:
            yield directive("answer", self.prompt) or ANSWER

    def text(self):
        return "".join(self.chunks())

    def shell_call(self):
        steps = json.loads(directive("steps", self.prompt) or "null") or [directive("run", self.prompt)]
        command = next(iter(steps[self.steps_done :]), None)
        if command is None:
            return None
        for tool in self.body.get("tools") or ():
            if re.search(
                r"(^|__)(Bash|bash|run_shell_command|exec_command|shell|shell_command)$", tool.get("name", "")
            ):
                fields = tool.get("input_schema", {}).get("properties", {})
                field = "cmd" if "cmd" in fields else "command"
                value = ["sh", "-c", command] if fields.get(field, {}).get("type") == "array" else command
                return {"type": "tool_use", "id": new_id("toolu"), "name": tool["name"], "input": {field: value}}
        return None


def new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def event(data):
    name = f"event: {data['type']}\n" if "type" in data else ""
    return f"{name}data: {json.dumps(data)}\n\n"


def anthropic(turn, stream):
    call = turn.shell_call()
    stop = {"stop_reason": "tool_use" if call else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": INPUT_TOKENS - turn.cached, "cache_read_input_tokens": turn.cached}
    usage["output_tokens"] = OUTPUT_TOKENS
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": turn.body["model"], "usage": usage}
    if not stream:
        yield json.dumps({**message, **stop, "content": [call or {"type": "text", "text": turn.text()}]})
        return
    yield event(
        {"type": "message_start", "message": {**message, "content": [], "usage": {**usage, "output_tokens": 1}}}
    )
    if call:
        block, deltas = {**call, "input": {}}, [{"type": "input_json_delta", "partial_json": json.dumps(call["input"])}]
    else:
        block, deltas = {"type": "text", "text": ""}, ({"type": "text_delta", "text": text} for text in turn.chunks())
    yield event({"type": "content_block_start", "index": 0, "content_block": block})
    for delta in deltas:
        yield event({"type": "content_block_delta", "index": 0, "delta": delta})
    yield event({"type": "content_block_stop", "index": 0})
    yield event({"type": "message_delta", "delta": stop, "usage": {"output_tokens": OUTPUT_TOKENS}})
    yield event({"type": "message_stop"})


def openai_chat(turn, stream):
    head = {"id": new_id("chatcmpl"), "created": int(time.time()), "model": turn.body["model"]}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    usage |= {"total_tokens": INPUT_TOKENS + OUTPUT_TOKENS, "prompt_tokens_details": {"cached_tokens": turn.cached}}
    if not stream:
        choice = {"index": 0, "message": {"role": "assistant", "content": turn.text()}, "finish_reason": "stop"}
        yield json.dumps({**head, "object": "chat.completion", "choices": [choice], "usage": usage})
        return
    head["object"] = "chat.completion.chunk"
    for text in turn.chunks():
        yield event({**head, "choices": [{"index": 0, "delta": {"role": "assistant", "content": text}}]})
    yield event({**head, "choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]})
    yield event({**head, "choices": [], "usage": usage})
    yield "data: [DONE]\n\n"


def openai_responses(turn, stream):
    head = {"id": new_id("resp"), "object": "response", "created_at": int(time.time()), "model": turn.body["model"]}
    item = {"id": new_id("msg"), "type": "message", "role": "assistant"}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    usage |= {"input_tokens_details": {"cached_tokens": turn.cached}, "output_tokens_details": {"reasoning_tokens": 0}}

    def finished(text):
        done = {**item, "status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]}
        return {**head, "status": "completed", "output": [done], "usage": usage}

    if not stream:
        yield json.dumps(finished(turn.text()))
        return
    place = {"item_id": item["id"], "output_index": 0, "content_index": 0}
    yield event({"type": "response.created", "response": {**head, "status": "in_progress", "output": []}})
    yield event({"type": "response.output_item.added", "output_index": 0, "item": {**item, "content": []}})
    yield event({"type": "response.content_part.added", **place, "part": {"type": "output_text", "text": ""}})
    whole = ""
    for text in turn.chunks():
        whole += text
        yield event({"type": "response.output_text.delta", **place, "delta": text})
    response = finished(whole)
    yield event({"type": "response.output_text.done", **place, "text": whole})
    yield event({"type": "response.output_item.done", "output_index": 0, "item": response["output"][0]})
    yield event({"type": "response.completed", "response": response})


def gemini(turn, stream):
    usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
    usage |= {"totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS, "cachedContentTokenCount": turn.cached}

    def candidates(text, **more):
        return {"candidates": [{"index": 0, "content": {"role": "model", "parts": [{"text": text}]}, **more}]}

    if not stream:
        yield json.dumps({**candidates(turn.text(), finishReason="STOP"), "usageMetadata": usage})
        return
    for text in turn.chunks():
        yield event(candidates(text))
    yield event({**candidates("", finishReason="STOP"), "usageMetadata": usage})


def ollama(turn, stream):
    def line(text, **more):
        head = {"model": turn.body["model"], "created_at": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())}
        return json.dumps({**head, "message": {"role": "assistant", "content": text}, **more}) + "\n"

    for text in turn.chunks() if stream else ():
        yield line(text, done=False)
    counts = {"prompt_eval_count": INPUT_TOKENS, "eval_count": OUTPUT_TOKENS}
    yield line("" if stream else turn.text(), done=True, done_reason="stop", **counts)


MODELS = {
    "/v1/messages": anthropic,
    "/v1/chat/completions": openai_chat,
    "/v1/responses": openai_responses,
    "/v1/responses/compact": openai_responses,
    ":generateContent": gemini,
    ":streamGenerateContent": gemini,
    "/api/chat": ollama,
}
FIXED_REPLIES = {
    "/v1/messages/count_tokens": {"input_tokens": INPUT_TOKENS},
    "/v1/responses/input_tokens": {"input_tokens": INPUT_TOKENS},
    ":countTokens": {"totalTokens": INPUT_TOKENS},
}


def is_stream(route, body):
    return route == ":streamGenerateContent" or body.get("stream", route == "/api/chat")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        headers = {name.lower(): value for name, value in self.headers.items()}
        path = self.path.partition("?")[0]
        route = path[path.rfind(":") :] if ":" in path else path
        request = {"path": self.path, "headers": headers, "body": body}
        if route in MODELS and vendors.is_story(body):
            self.send_story(route, request)
            return
        # LiteLLM lists the models by itself from time to time, which would disturb tests that count calls.
        if self.path != "/v1/models":
            self.server.record(request)
        if route == "/api/show":
            able = vendors.rules.capabilities(body.get("model") or body["name"])
            self.send_whole(200, json.dumps({"template": "{{ .Tools }}", "capabilities": able, "model_info": {}}))
        elif route in FIXED_REPLIES:
            self.send_whole(200, json.dumps(FIXED_REPLIES[route]))
        elif route in MODELS and self.command == "POST":
            self.send_answer(route, Turn(body))
        else:
            self.send_whole(404, json.dumps({"error": {"message": f"The stand-in has no route {path}."}}))

    do_GET = do_POST

    def send_answer(self, route, turn):
        time.sleep(float(directive("silent", turn.prompt) or 0))
        stream = is_stream(route, turn.body)
        self.send_pieces(route, MODELS[route](turn, stream), stream)

    def send_story(self, route, request):
        name, stream = MODELS[route].__name__, is_stream(route, request["body"])
        verdict, pieces = vendors.tell(name, request["body"], stream)
        self.server.record(request | verdict)
        if pieces is None:
            self.send_whole(400, vendors.refusal(name, verdict["refused"]))
        else:
            self.send_pieces(route, pieces, stream)

    def send_pieces(self, route, pieces, stream):
        if not stream:
            self.send_whole(200, "".join(pieces))
            return
        self.send_response(200)
        self.send_header("content-type", "application/x-ndjson" if route == "/api/chat" else "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece.encode()), piece.encode()))
        self.wfile.write(b"0\r\n\r\n")

    def send_whole(self, status, text):
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *args):
        pass


class Provider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port, log):
        super().__init__(("127.0.0.1", port), Handler)
        self.log, self.lock = Path(log), threading.Lock()
        self.log.touch()

    def record(self, request):
        with self.lock, self.log.open("a") as file:
            file.write(json.dumps(request) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--port", type=int, default=9100)
    parser.add_argument("--log", required=True)
    arguments = parser.parse_args()
    Provider(arguments.port, arguments.log).serve_forever()
