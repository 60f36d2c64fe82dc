"""A LiteLLM hook that limits the size of a model call, and says in headers what was asked for and why it was refused.

Put this file beside LiteLLM's config.yaml, and add `keyless_http.http` to `litellm_settings.callbacks`.
The headers are for the gate's log: Squid sees no body.
"""

from __future__ import annotations

import json
import re
from collections import deque
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

# The gate has the same limit. Anthropic's API takes 32 MB.
TOO_LARGE_BYTES = 50_000_000
# LiteLLM serves nobody else while it walks a body's values. A tool call with its result has about 16.
MOST_VALUES = 200_000

_MODEL_ROUTE = re.compile(r"(/chat/completions|/messages(/count_tokens)?|/responses(/\w+)?|/models/(?P<model>.+):\w+)$")
_REASONS = {
    "budget_exceeded": "budget_spent",
    "budget_reserved": "budget_reserved",
    "budget_uncountable": "budget_uncountable",
    "auth_error": "key_refused",
    "token_not_found_in_db": "key_refused",
    "expired_key": "key_refused",
    "key_model_access_denied": "model_not_allowed",
    "keyless_guard": "guard",
    "request_too_large": "too_large",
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


async def _read_unless_too_large(scope: Mapping[str, Any], receive: Any) -> deque[Message] | None:
    if int(dict(scope["headers"]).get(b"content-length", 0)) >= TOO_LARGE_BYTES:
        return None
    messages: deque[Message] = deque()
    size = 0
    while not messages or messages[-1].get("more_body"):
        messages.append(await receive())
        size += len(messages[-1].get("body", b""))
        if size >= TOO_LARGE_BYTES:
            return None
    return None if has_too_many_values(b"".join(each.get("body", b"") for each in messages)) else messages


async def _refuse_as_too_large(send: Any) -> None:
    text = (
        f"This request is too large. The keyless proxy takes less than {TOO_LARGE_BYTES // 10**6} MB, "
        f"with at most {MOST_VALUES:,} JSON values."
    )
    body = json.dumps({"type": "error", "error": {"type": "request_too_large", "message": text, "code": 413}}).encode()
    headers = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 413, "headers": headers})
    await send({"type": "http.response.body", "body": body})


class ModelCalls:
    def __init__(self, app: Any) -> None:
        self.app = app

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
                why = reason(message.get("body", b""))
                await send(
                    {**head, "headers": head["headers"] + ([(b"x-keyless-refusal", why.encode())] if why else [])}
                )
                head.clear()
            await send(message)

        messages = await _read_unless_too_large(scope, receive)
        if messages is None:
            await _refuse_as_too_large(send_with_labels)
            return

        async def receive_again() -> Any:
            return messages.popleft() if messages else await receive()

        await self.app(scope, receive_again, send_with_labels)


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
