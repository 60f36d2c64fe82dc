"""A stand-in provider that bills as vendors do: by the size of the request, and whether or not anyone reads the answer.

It runs in the test's own process, and answers in the formats of provider.py. A prompt costs a token for every four
bytes of the request, and 1,500 for each image. Anywhere in a request:

    [account NAME]   whose bill it goes on
    [write N]        write N tokens, or as many as the request allows
    [pause N]        be silent for N seconds before the headers, and again before the end
    [cut call]       in OpenAI's chat format, end in the middle of a tool call
    [break off]      end a stream with an error event, after its first words
    [refuse N]       answer with that status, and bill nothing
    [after NAME]     set `provider.arrival(NAME)`, and be silent until `provider.release(NAME)`
"""

import collections
import contextlib
import json
import re
import threading
import time
from http.server import ThreadingHTTPServer

from tests.support import provider

INPUT_PRICE, OUTPUT_PRICE = 10 / 1e6, 100 / 1e6
IMAGE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
_LIMIT = re.compile(r'"(?:max_tokens|max_completion_tokens|max_output_tokens|maxOutputTokens)": ?(\d+)')
_USAGE = {
    "input_tokens|prompt_tokens|promptTokenCount": provider.INPUT_TOKENS,
    "output_tokens|completion_tokens|candidatesTokenCount": provider.OUTPUT_TOKENS,
    "total_tokens|totalTokenCount": provider.INPUT_TOKENS + provider.OUTPUT_TOKENS,
}


def _with_usage(piece, read, written):
    for (names, fixed), tokens in zip(_USAGE.items(), (read, written, read + written), strict=True):
        piece = re.sub(rf'("(?:{names})": ){fixed}\b', rf"\g<1>{tokens}", piece)
    return piece


def _error_event(route):
    error = {"type": "overloaded_error", "message": "Overloaded", "code": 503, "status": "UNAVAILABLE"}
    if route == "/v1/responses":
        response = {"id": "r", "object": "response", "created_at": 1, "status": "failed", "output": []}
        return provider.event({"type": "response.failed", "response": {**response, "error": {**error, "code": "busy"}}})
    return provider.event({"type": "error", "error": error} if route == "/v1/messages" else {"error": error})


class Handler(provider.Handler):
    def send_answer(self, route, turn):
        text = json.dumps(turn.body)
        if status := provider.directive("refuse", text):
            self.send_whole(int(status), json.dumps({"error": {"message": "Refused", "code": int(status)}}))
            return
        read = len(text) // 4 + 1500 * text.count(IMAGE)
        wanted = int(provider.directive("write", text) or 100)
        written = min([wanted, *map(int, _LIMIT.findall(text))])
        self.server.bills[provider.directive("account", text)].append(read * INPUT_PRICE + written * OUTPUT_PRICE)
        pause = float(provider.directive("pause", text) or 0)
        time.sleep(pause)
        if name := provider.directive("after", text):
            self.server.arrival(name).set()
            self.server.event(name).wait(600)
        stream = route == ":streamGenerateContent" or turn.body.get("stream")
        pieces = [_with_usage(piece, read, written) for piece in provider.MODELS[route](turn, stream)]
        if route == "/v1/chat/completions" and not (turn.body.get("stream_options") or {}).get("include_usage"):
            pieces = [piece for piece in pieces if '"choices": []' not in piece]
        if "[cut call]" in text:
            call = {"id": "call_1", "type": "function", "function": {"name": "look", "arguments": '{"at": "x", "b'}}
            pieces = [each.replace('"content":', f'"tool_calls": {json.dumps([call])}, "content":') for each in pieces]
        if route == "/v1/responses" and written < wanted:
            pieces[-1] = re.sub(r'(response\.|"status": ")completed', r"\1incomplete", pieces[-1])
        if "[break off]" in text:
            pieces = [*pieces[: {"/v1/messages": 3, "/v1/responses": 4}.get(route, 1)], _error_event(route)]
        whole = "".join(pieces).encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if stream else "application/json")
        self.send_header("content-length", str(len(whole)))
        self.end_headers()
        middle = len("".join(pieces[: len(pieces) // 2]).encode())
        self.wfile.write(whole[:middle])
        time.sleep(pause)
        self.wfile.write(whole[middle:])


class BillingProvider(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.bills = collections.defaultdict(list)
        self._events = {}

    def record(self, request):
        """The bills are the only record."""

    def event(self, name):
        return self._events.setdefault(name, threading.Event())

    def arrival(self, name):
        return self.event(f"{name} has arrived")

    def release(self, name):
        self.event(name).set()

    def server_close(self):
        for event in list(self._events.values()):
            event.set()
        super().server_close()


@contextlib.contextmanager
def running(port=9101):
    with BillingProvider(port) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
