"""A LiteLLM hook that limits the size of a model call, and says in headers what was asked for and why it was refused.

Put this file beside LiteLLM's config.yaml, and add `keyless_http.http` to `litellm_settings.callbacks`.
The headers are for the gate's log: Squid sees no body.
"""

from __future__ import annotations

import contextlib
import json
import re
from collections import Counter, deque
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote

# The gate has the same limit. Anthropic's API takes 32 MB.
TOO_LARGE_BYTES = 50_000_000
# LiteLLM serves nobody else while it walks a body's values. A tool call with its result has about 16.
MOST_VALUES = 200_000
# A call stays in memory, several times over, until it has ended.
MOST_BYTES_OF_A_KEY = 200_000_000

_MODEL_ROUTE = re.compile(r"(/chat/completions|/messages(/count_tokens)?|/responses(/\w+)?|/models/(?P<model>.+):\w+)$")
_REASONS = {
    "budget_exceeded": "budget_spent",
    "cap_exceeded": "task_budget_spent",
    "budget_reserved": "budget_reserved",
    "budget_uncountable": "budget_uncountable",
    "auth_error": "key_refused",
    "token_not_found_in_db": "key_refused",
    "expired_key": "key_refused",
    "key_model_access_denied": "model_not_allowed",
    "keyless_guard": "guard",
    "request_too_large": "too_large",
    "too_much_at_once": "too_much_at_once",
}

Message = dict[str, Any]


def reason(answer: bytes) -> str | None:
    """Why the proxy refused, from the body of an error in any format."""
    try:
        error = json.loads(answer)["error"]
        # Its type is also that of a provider's limit.
        if error["message"].startswith("Rate limit exceeded for "):
            return "rate_limit"
        return _REASONS.get(error.get("litellm_error_type") or error["type"])
    except (ValueError, LookupError, TypeError, AttributeError):
        return None


def _model(scope: Mapping[str, Any], in_path: str | None) -> str:
    _names, body = scope.get("parsed_body", ((), {}))
    return str(in_path or body.get("model") or "")


def has_too_many_values(body: bytes) -> bool:
    """Told without parsing it: a comma or an opening bracket comes before each."""

    def marks(text: bytes) -> int:
        return sum(map(text.count, (b",", b"{", b"[")))

    if marks(body) <= MOST_VALUES:
        return False
    between_quotes = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MOST_VALUES)
    return marks(b"".join(between_quotes[::2])) > MOST_VALUES


class Refusal(Exception):
    """Its arguments are a status, a type and a message."""

    async def send(self, send: Any) -> None:
        status, kind, text = self.args
        body = json.dumps({"type": "error", "error": {"type": kind, "message": text, "code": status}}).encode()
        headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


def _too_large() -> Refusal:
    limits = f"less than {TOO_LARGE_BYTES // 10**6} MB, with at most {MOST_VALUES:,} JSON values"
    return Refusal(413, "request_too_large", f"This request is too large. The keyless proxy takes {limits}.")


class Bodies:
    """Reads calls' bodies, and counts the bytes that each key has in the proxy."""

    def __init__(self) -> None:
        self._held: Counter[bytes] = Counter()

    @contextlib.asynccontextmanager
    async def read(self, headers: Mapping[bytes, bytes], receive: Any) -> AsyncIterator[deque[Message]]:
        if int(headers.get(b"content-length", 0)) >= TOO_LARGE_BYTES:
            raise _too_large()
        key, size = headers.get(b"authorization") or headers.get(b"x-api-key", b""), 0
        messages: deque[Message] = deque()
        try:
            while not messages or messages[-1].get("more_body"):
                messages.append(await receive())
                size += (more := len(messages[-1].get("body", b"")))
                self._held[key] += more
                if size >= TOO_LARGE_BYTES:
                    raise _too_large()
                if self._held[key] > MOST_BYTES_OF_A_KEY:
                    raise Refusal(503, "too_much_at_once", "This key's calls in progress are too large together.")
            if has_too_many_values(b"".join(each.get("body", b"") for each in messages)):
                raise _too_large()
            yield messages
        except Refusal:
            # Squid loses an answer that comes while its client is still sending.
            last = messages[-1]
            messages.clear()
            while last.get("more_body"):
                last = await receive()
            raise
        finally:
            self._held -= Counter({key: size})


class ModelCalls:
    def __init__(self, app: Any) -> None:
        self.app, self._bodies = app, Bodies()

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        route = _MODEL_ROUTE.search(scope["path"]) if scope.get("method") == "POST" else None
        if not route:
            await self.app(scope, receive, send)
            return
        head: Message = {}

        async def send_with_labels(message: Message) -> None:
            if message["type"] == "http.response.start":
                model = quote(_model(scope, route["model"])[:200], errors="replace").encode()
                message = {
                    **message,
                    "headers": [*message["headers"], *([(b"x-keyless-model", model)] if model else [])],
                }
                if message["status"] >= 400:
                    head.update(message)
                    return
            elif head:
                why = _REASONS.get(scope.get("keyless_refusal", "")) or reason(message.get("body", b""))
                await send(
                    {**head, "headers": head["headers"] + ([(b"x-keyless-refusal", why.encode())] if why else [])}
                )
                head.clear()
            await send(message)

        async def receive_again() -> Any:
            return messages.popleft() if messages else await receive()

        try:
            async with self._bodies.read(dict(scope["headers"]), receive) as messages:
                await self.app(scope, receive_again, send_with_labels)
        except Refusal as refusal:
            await refusal.send(send_with_labels)


def __getattr__(name: str) -> Any:
    """LiteLLM asks for `http`. Until then nothing of LiteLLM is imported, so the rules can be tested without it."""
    if name != "http":
        raise AttributeError(name)
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.proxy.proxy_server import app

    # LiteLLM runs this file anew each time that it reads its configuration.
    if not hasattr(app.state, "keyless_http"):
        # It does so once the application has started, when add_middleware is refused.
        app.middleware_stack = ModelCalls(app.middleware_stack or app.build_middleware_stack())
        app.state.keyless_http = CustomLogger()
    return app.state.keyless_http
