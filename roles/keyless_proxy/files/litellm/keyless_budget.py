"""A LiteLLM hook that holds a key to its budget, however many calls it makes at once and whichever it abandons.

Put this file beside LiteLLM's config.yaml, and add `keyless_budget.budget` to `litellm_settings.callbacks`.

A key's calls join a line, each with a ceiling on its cost, and leave it once they are charged. A call starts when the
key's spend and the ceilings ahead of it come to less than the budget. So only the last call to start can pass the
budget, and a ceiling that is too high makes others wait but never refuses them.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import logging
import math
import os
import re
import time
import uuid
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator, Mapping
from contextvars import ContextVar
from typing import Any, NamedTuple

# Node's HTTP client, and Codex, give up on a server that is silent for five minutes.
WAIT_SECONDS = 240
# LiteLLM charges a call in the background, after its answer.
CHARGE_SECONDS = 60
# It may never charge a stream that ends in an error.
BROKEN_STREAM_SECONDS = 3
# A proxy that dies leaves its calls in a shared line for this long.
LEASE_SECONDS = 30

# What a vendor adds to a prompt, such as its instructions for using tools.
ADDED_TOKENS = 4_000
# An image is priced by its pixels, which a few bytes can hold. The dearest known takes about 48,000 tokens.
IMAGE_TOKENS = 50_000
# For a model that LiteLLM's table lacks.
WINDOW_TOKENS, ANSWER_TOKENS = 1_050_000, 128_000

# Each format's route, and its names for the longest answer wanted. Another format's name may be dropped on the way.
_ANSWER_LIMITS = {
    r"/chat/completions$": ("max_tokens", "max_completion_tokens"),
    r"/messages$": ("max_tokens",),
    r"/responses$": ("max_output_tokens",),
    r"/responses/compact$": (),
    r":(generateContent|streamGenerateContent)$": ("maxOutputTokens",),
}
_ANSWER_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
_THINKING_FIELDS = ("budget_tokens", "thinkingBudget", "thinking_budget")
_COUNT_FIELDS = ("n", "candidateCount", "candidate_count")
_IMAGES = ("image", "image_url", "input_image", "computer_screenshot")
# Their size says nothing of their tokens: a PDF is compressed, and a schema's references may be expanded.
_UNSIZED_TYPES = ("document", "file", "input_file", "input_audio", "video_url")
_UNSIZED_FIELDS = ("$ref", "file_data")
_UNSIZED_DATA = re.compile(r"data:(?!image/)[\w.+-]+/")
_PREMIUM_FIELDS = ("service_tier", "speed", "ttl", "prompt_cache_retention", "prompt_cache_options")
_PREMIUM_PRICE = re.compile(r"priority|ultrafast|balanced|\dhr")
_MEDIA = re.compile(r"(data:[^,]*,)?[\w+/=-]{1000}", re.ASCII)
_ERROR = re.compile(rb'"error": ?\{')
_INPUT_PRICE = re.compile(r"input_cost_per_(\w+_)?token|cache_creation_input_token_cost")
_OUTPUT_PRICE = re.compile(r"output_cost_per_(\w+_)?token")

_log = logging.getLogger("LiteLLM Proxy")
_call: ContextVar[Call | None] = ContextVar("keyless_budget", default=None)
_tasks: set[asyncio.Task[None]] = set()


class Demand(NamedTuple):
    """The most that a request can ask of any model. None stands for as much as the model allows."""

    prompt_tokens: int | None
    answer_tokens: int | None
    thinking_tokens: int = 0
    answers: int = 1
    is_premium: bool = False


def limit_names(path: str) -> tuple[str, ...] | None:
    """None if this is not a route on which a model writes."""
    return next((names for route, names in _ANSWER_LIMITS.items() if re.search(route, path)), None)


def uncharged(path: str, model: str, body: Mapping[str, Any]) -> str | None:
    """Why LiteLLM would not charge for all of this request, if it would not."""
    if "," in model:
        return "LiteLLM charges for only one model of a list"
    if body.get("stream") and path.endswith((":generateContent", "/compact")):
        return "this route takes no `stream`"
    return None


def _fields(body: Any) -> Iterator[tuple[str, Any]]:
    """Every value at any depth, with the name of the field that holds it."""
    pending = [("", body)]
    while pending:
        name, value = pending.pop()
        yield name, value
        if isinstance(value, dict):
            pending += value.items()
        elif isinstance(value, list):
            pending += (("", item) for item in value)


def _largest(values: Collection[Any]) -> int | None:
    """None unless each is plainly a count. LiteLLM and providers read other spellings in their own ways."""
    are_counts = set(map(type, values)) == {int} and all(0 < value < 1 << 40 for value in values)
    return max(values) if are_counts else None


def demand(body: Mapping[str, Any], size: int, limits: Collection[str], features: Collection[str]) -> Demand:
    """`size` is the body's, in bytes, and no token is shorter than a byte. `features` are the guard's that it uses."""
    prompt, is_sized, is_premium, thinking = size + ADDED_TOKENS, not features, False, 0
    for name, value in _fields(body):
        if name in ("inlineData", "inline_data") and isinstance(value, dict):
            prompt += IMAGE_TOKENS
            is_sized &= str(value.get("mimeType") or value.get("mime_type")).startswith("image/")
        elif name == "type" and value in _IMAGES:
            prompt += IMAGE_TOKENS
        elif (
            name in _UNSIZED_FIELDS
            or (name == "type" and value in _UNSIZED_TYPES)
            or (name in ("url", "image_url") and isinstance(value, str) and _UNSIZED_DATA.match(value))
        ):
            is_sized = False
        elif name in _THINKING_FIELDS:
            thinking = max(thinking, _largest([value]) or 0)
        elif name in _PREMIUM_FIELDS and isinstance(value, str):
            is_premium = True
    nested = [body.get(name) for name in ("generationConfig", "generation_config", "config")]
    configs = [each for each in nested if isinstance(each, dict)]

    def values(names: Collection[str]) -> list[Any]:
        return [each[name] for each in (body, *configs) for name in names if each.get(name) is not None]

    # Of several configurations, any one may be the one that counts.
    deciding = configs if "maxOutputTokens" in limits else [body]
    is_limited = deciding and all(any(each.get(name) for name in limits) for each in deciding)
    answer = _largest(values(_ANSWER_FIELDS)) if is_limited and "client_credentials" not in features else None
    answers = _largest([1, *values(_COUNT_FIELDS)]) or 128
    return Demand(prompt if is_sized else None, answer, thinking, answers, is_premium)


def ceiling(asked: Demand, model: Mapping[str, Any]) -> float:
    """In dollars. `model` is an entry of LiteLLM's table of prices."""
    window = max(model.get("max_input_tokens") or WINDOW_TOKENS, 1)
    # A header can open a longer window than the table's.
    prompt = min(asked.prompt_tokens, max(window, WINDOW_TOKENS)) if asked.prompt_tokens else window
    # OpenAI's Responses API takes no limit below 16, so LiteLLM raises it.
    answer = max(asked.answer_tokens or model.get("max_output_tokens") or ANSWER_TOKENS, 16) + asked.thinking_tokens

    def dearest(kind: re.Pattern[str]) -> float:
        prices = [0.0]
        for row in (model, *(model.get("tiered_pricing") or ())):
            for name, price in row.items():
                threshold = re.search(r"above_(\d+)k", name)
                is_reached = not threshold or prompt > int(threshold[1]) * 1000
                if kind.match(name) and is_reached and (asked.is_premium or not _PREMIUM_PRICE.search(name)):
                    prices.append(price or 0.0)
        return max(prices)

    factors = (model.get("provider_specific_entry") or {}).values() if asked.is_premium else ()
    factor = math.prod(each for each in factors if isinstance(each, (int, float)) and each > 1)
    cost = factor * asked.answers * (prompt * dearest(_INPUT_PRICE) + answer * dearest(_OUTPUT_PRICE))
    return float(cost) or math.inf


def reported_usage(answer: Any) -> dict[str, int] | None:
    """The tokens that a provider's whole answer reports, as arguments for LiteLLM's `Usage`. An error reports none."""
    try:
        document = json.loads(answer) if isinstance(answer, (str, bytes)) else answer
        counts = dict(_fields(document.get("usage") or document["usageMetadata"]))
    except (ValueError, LookupError, AttributeError):
        return None

    def total(names: str) -> int:
        return sum(counts.get(name) or 0 for name in names.split())

    # Anthropic counts cached tokens beside the prompt's, and Google thoughts beside the answer's.
    read = total("prompt_tokens input_tokens promptTokenCount cache_read_input_tokens cache_creation_input_tokens")
    written = total("completion_tokens output_tokens candidatesTokenCount thoughtsTokenCount")
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "cache_read_input_tokens": total("cached_tokens cachedContentTokenCount cache_read_input_tokens"),
        "cache_creation_input_tokens": total("cache_creation_input_tokens"),
    }


def estimated_usage(body: Mapping[str, Any]) -> dict[str, int]:
    """Of a prompt whose answer broke off before it told: a token for four characters, and 1,500 for inline media."""
    texts = (value for _name, value in _fields(body) if isinstance(value, str))
    read = sum(1500 if _MEDIA.match(text) else len(text) // 4 + 1 for text in texts)
    return reported_usage({"usage": {"input_tokens": read}}) or {}


def cost(counts: Mapping[str, int], model: Mapping[str, Any]) -> float:
    """At the model's standard prices."""
    plain = model.get("input_cost_per_token") or 0.0
    read, stored = counts["cache_read_input_tokens"], counts["cache_creation_input_tokens"]
    return float(
        (counts["prompt_tokens"] - read - stored) * plain
        + read * (model.get("cache_read_input_token_cost") or plain)
        + stored * (model.get("cache_creation_input_token_cost") or plain)
        + counts["completion_tokens"] * (model.get("output_cost_per_token") or 0.0)
    )


# ARGV is a call, its ceiling and its lease. The script joins the line or renews the lease, and sums what is ahead.
_JOIN = """
local now = tonumber(redis.call('TIME')[1])
local entry = redis.call('HGET', KEYS[1], ARGV[1])
local place = tonumber(entry and string.match(entry, '%S+') or redis.call('HINCRBY', KEYS[1], 'last', 1))
redis.call('HSET', KEYS[1], ARGV[1], place .. ' ' .. ARGV[2] .. ' ' .. (now + ARGV[3]))
redis.call('EXPIRE', KEYS[1], ARGV[3])
local entries, ahead = redis.call('HGETALL', KEYS[1]), 0
for index = 1, #entries, 2 do
  local other, ceiling, lease = string.match(entries[index + 1], '(%S+) (%S+) (%S+)')
  if other and tonumber(lease) < now then redis.call('HDEL', KEYS[1], entries[index])
  elseif other and tonumber(other) < place then ahead = ahead + tonumber(ceiling) end
end
return tostring(ahead)
"""
_LEAVE = "return redis.call('HDEL', KEYS[1], ARGV[1])"


class Lines:
    """Each key's calls, in the order of their coming. They are also kept in Redis, if proxies share one."""

    def __init__(self, redis: Callable[[], Any]) -> None:
        self._redis = redis
        self._lines: dict[str, dict[str, float]] = {}
        self._moved: dict[str, asyncio.Event] = {}
        self.running: set[str] = set()

    async def join(self, key: str, call: str, dollars: float) -> float:
        """The ceilings ahead of this call. Joining again keeps its place."""
        line = self._lines.setdefault(key, {})
        line[call] = dollars
        shared = await self._ask_redis(_JOIN, key, call, min(dollars, 1e12), LEASE_SECONDS)
        if shared is None:
            return sum(list(line.values())[: list(line).index(call)])
        # Redis may hear of calls in another order. If both orders counted, two calls could wait for each other.
        return max(float(shared), sum(line[each] for each in self.running.intersection(line)))

    async def leave(self, key: str, call: str) -> None:
        await self._ask_redis(_LEAVE, key, call)
        self.running.discard(call)
        del self._lines[key][call]
        if not self._lines[key]:
            del self._lines[key]
        self._moved.pop(key, asyncio.Event()).set()

    async def wait(self, key: str) -> None:
        """Until a call leaves here, or it is time to look for other changes."""
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._moved.setdefault(key, asyncio.Event()).wait(), 0.5)

    async def _ask_redis(self, script: str, key: str, *arguments: object) -> Any:
        redis = self._redis()
        try:
            return redis and await redis.async_register_script(script)(keys=[f"keyless:line:{key}"], args=arguments)
        except Exception as error:
            # LiteLLM too goes on counting by itself.
            _log.warning("keyless_budget: Redis failed, so only this proxy's calls are counted: %s", error)
            return None


class Call:
    """One request on a route where a model writes."""

    def __init__(self, limits: Collection[str]) -> None:
        self.id, self.limits = uuid.uuid4().hex, limits
        # Known after authentication, unless the model is free.
        self.request: Any = None
        self.body: Mapping[str, Any] = {}
        self.is_started = self.is_answering = self.ends_in_error = False
        # The arguments that LiteLLM gives its hooks.
        self.hooked: dict[str, Any] = {}
        # LiteLLM's record of it, and the provider's own words.
        self.record: Any = None
        self.providers_answer: Any = None
        self.answered, self.charged = asyncio.Event(), asyncio.Event()


def _in_background(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    task = asyncio.create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


async def keep_place(lines: Lines, call: Call, key: str, dollars: float) -> None:
    """Stay in the line until the call is over, and its cost is in the key's spend."""

    async def is_over() -> None:
        await call.answered.wait()
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(call.charged.wait(), CHARGE_SECONDS if call.is_started else 0)

    over = _in_background(is_over())
    while not (await asyncio.wait([over], timeout=LEASE_SECONDS / 3))[0]:
        await lines.join(key, call.id, dollars)
    await lines.leave(key, call.id)


async def take_turn(
    lines: Lines, call: Call, key: str, dollars: float, money_left: Callable[[], Awaitable[float]]
) -> bool:
    """Whether the call's turn came in time. `money_left` raises once the call has no more reason to wait."""
    _in_background(keep_place(lines, call, key, dollars))
    deadline = time.monotonic() + WAIT_SECONDS
    # In this order, a call that is charged in between counts twice. In the other, it would not count at all.
    while await lines.join(key, call.id, dollars) >= await money_left():
        if time.monotonic() > deadline:
            return False
        await lines.wait(key)
    lines.running.add(call.id)
    return True


class ReadToTheEnd:
    """Hides from LiteLLM that a paid call's client has left or stalled. Only an answer's end tells its cost."""

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        limits = limit_names(scope["path"]) if scope.get("method") == "POST" else None
        call = None if limits is None else Call(limits)
        _call.set(call)
        if call is None:
            await self.app(scope, receive, send)
            return

        async def receive_patiently() -> Any:
            message = await receive()
            if message["type"] == "http.disconnect" and call.is_started:
                await call.answered.wait()
            return message

        unsent: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()

        async def send_regardless(message: dict[str, Any]) -> None:
            if message.get("status", 200) >= 400:
                call.charged.set()
            elif body := message.get("body"):
                call.is_answering, call.ends_in_error = True, bool(_ERROR.search(body))
            unsent.put_nowait(message)

        async def deliver() -> None:
            while message := await unsent.get():
                with contextlib.suppress(OSError):
                    await send(message)

        delivery = _in_background(deliver())
        try:
            await self.app(scope, receive_patiently, send_regardless)
            if call.is_started and call.ends_in_error:
                await _fail_unless_charged(call)
        finally:
            call.answered.set()
            call.request, call.body, call.hooked, call.record, call.providers_answer = None, {}, {}, None, None
            unsent.put_nowait(None)
            await delivery


def _models(router: Any, name: str) -> list[Mapping[str, Any]]:
    return [
        router.get_deployment_model_info(each["model_info"]["id"], each["litellm_params"]["model"]) or {}
        for each in (router.get_model_list(model_name=name) if router else None) or ()
    ]


async def _spend(token: str, recorded: float | None, budget: float | None) -> float:
    from litellm.proxy import proxy_server
    from litellm.redis.stores.spend_counters import key_counter

    return float(await proxy_server.get_current_spend(key_counter(token), recorded or 0.0, budget))


async def _admit(lines: Lines, call: Call, key: Any, model: str) -> None:
    from fastapi import HTTPException
    from litellm.proxy import proxy_server
    from litellm.proxy._types import ProxyException
    from litellm.proxy.auth.auth_checks import get_key_object

    def refusal(status: int, kind: str, message: str, **more: Any) -> Any:
        # For keyless_http. Some formats' answers lose the type.
        call.request.scope["keyless_refusal"] = kind
        return ProxyException(message, kind, None, status, **more)

    if why := uncharged(call.request.scope["path"], model, call.body):
        raise refusal(400, "budget_uncountable", f"A key with a budget cannot make this call: {why}.")
    # Without the guard, nothing is known of what the request refers to.
    features = call.request.scope.get("keyless_features", ["remote_media"])
    asked = demand(call.body, len(await call.request.body()), call.limits, features)
    dollars = max((ceiling(asked, each) for each in _models(proxy_server.llm_router, model)), default=math.inf)
    has_waited = False

    async def money_left() -> float:
        nonlocal key, has_waited
        if has_waited:
            key = await get_key_object(token, proxy_server.prisma_client, proxy_server.user_api_key_cache)
        has_waited = True
        if key.blocked:
            raise refusal(401, "auth_error", "The key was blocked while the call waited for its turn.")
        if await call.request.is_disconnected():
            raise HTTPException(499, "The call was withdrawn while it waited for its turn.")
        budget = math.inf if key.max_budget is None else float(key.max_budget)
        spend = round(await _spend(token, key.spend, budget), 12)
        if spend >= budget:
            raise refusal(
                422, "budget_exceeded", f"Budget has been exceeded! Current cost: {spend}, Max budget: {budget}"
            )
        return budget - spend

    token = key.token
    if not await take_turn(lines, call, token, dollars, money_left):
        message = "Calls in progress may use up the rest of this key's budget. Try again when they have ended."
        # Codex does not retry after 429.
        raise refusal(503, "budget_reserved", message, headers={"retry-after": "1"})


def _charge_for_the_lost_answer(call: Call, failure: dict[str, Any]) -> None:
    """LiteLLM charges nothing for an answer that it cannot translate, nor for some streams that break off."""
    import litellm
    from litellm.proxy import proxy_server

    # A stream can begin before the provider has accepted the call. One in Gemini's format cannot, and has no such time.
    was_accepted = call.is_answering and (call.record.completion_start_time or "maxOutputTokens" in call.limits)
    counts = reported_usage(call.providers_answer) or (was_accepted and estimated_usage(call.body))
    if not counts or call.record.async_success_log_enqueued:
        return
    # Its own estimate misses the prompt in some formats.
    counted = getattr(failure.get("combined_usage_object"), "prompt_tokens", 0)
    if not failure.get("response_cost") or counted < counts["prompt_tokens"] / 2:
        models = _models(proxy_server.llm_router, str(failure.get("model")))
        failure["combined_usage_object"] = litellm.Usage(**counts)
        failure["response_cost"] = max([failure.get("response_cost") or 0.0, *(cost(counts, one) for one in models)])


async def _fail_unless_charged(call: Call) -> None:
    """LiteLLM passes some providers' errors on as one more event, and then neither charges the call nor fails it."""
    from litellm.proxy import proxy_server

    with contextlib.suppress(asyncio.TimeoutError):
        await asyncio.wait_for(call.charged.wait(), BROKEN_STREAM_SECONDS)
    if not call.charged.is_set() and not call.record.async_success_log_enqueued:
        error = ConnectionError("The provider ended its stream with an error.")
        await proxy_server.proxy_logging_obj.post_call_failure_hook(original_exception=error, **call.hooked)


def _replace_reservations() -> None:
    """LiteLLM's own miss `system` and tools, and count as spent. They stay for teams' budgets, and other routes."""
    from litellm.proxy.spend_tracking import budget_reservation

    reserve = budget_reservation.reserve_budget_for_request

    @functools.wraps(reserve)
    async def reserve_the_rest(**arguments: Any) -> Any:
        call = _call.get()
        if call and not call.is_started:
            call.request, call.body = arguments["request"], dict(arguments["request_body"])
            arguments["valid_token"] = arguments["valid_token"].model_copy(update={"max_budget": None})
        return await reserve(**arguments)

    budget_reservation.reserve_budget_for_request = reserve_the_rest


def _follow_charges(deleted: set[str]) -> None:
    from litellm.caching.redis_batch import flush_post_call_redis_batches
    from litellm.proxy import proxy_server
    from litellm.redis.stores.spend_counters import key_counter

    charge, counters = proxy_server.increment_spend_counters, proxy_server.spend_counter_store
    # The role's proxy is one process. Of another LiteLLM that is not known.
    is_alone = "KEYLESS_DATABASE_URL" in os.environ and "KEYLESS_REDIS_URL" not in os.environ

    @functools.wraps(charge)
    async def charge_and_tell(**arguments: Any) -> None:
        await charge(**arguments)
        await flush_post_call_redis_batches()
        token = str(arguments["token"])
        if is_alone and (spend := counters.get_local(key_counter(token))):
            # Once it lapsed, it would be read from the database, which falls behind while its disk is full.
            counters.set_local(key_counter(token), spend, ttl=366 * 86400)
        if call := _call.get():
            call.charged.set()
        if token in deleted and arguments["response_cost"]:
            await proxy_server.prisma_client.db.litellm_deletedverificationtoken.update_many(
                where={"token": token}, data={"spend": {"increment": arguments["response_cost"]}}
            )

    proxy_server.increment_spend_counters = charge_and_tell


def _archive_the_whole_spend(deleted: set[str]) -> None:
    """A deleted key's record gets what the database has yet to hear, so that a successor can take it over."""
    from litellm.proxy.management_endpoints import key_management_endpoints as endpoints

    archive = endpoints.persist_deleted_verification_tokens

    @functools.wraps(archive)
    async def archive_up_to_date(keys: Collection[Any], **arguments: Any) -> None:
        for key in keys:
            key.spend = max(key.spend or 0.0, await _spend(key.token, key.spend, None))
        await archive(keys=keys, **arguments)
        deleted.update(key.token for key in keys)

    endpoints.persist_deleted_verification_tokens = archive_up_to_date


def _install(app: Any) -> Any:
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.proxy import proxy_server

    lines = Lines(lambda: proxy_server.redis_usage_cache)

    class Budget(CustomLogger):
        async def async_pre_call_hook(self, user_api_key_dict: Any, data: Mapping[str, Any], **_: Any) -> None:
            call = _call.get()
            if call and call.request and not call.is_started:
                if user_api_key_dict.max_budget is not None:
                    await _admit(lines, call, user_api_key_dict, str(data.get("model")))
                call.is_started, call.record = True, data.get("litellm_logging_obj")
                call.hooked = {"request_data": data, "user_api_key_dict": user_api_key_dict}

        def log_post_api_call(self, kwargs: Mapping[str, Any], *_: Any, **__: Any) -> None:
            if call := _call.get():
                call.providers_answer = kwargs.get("original_response")

        async def async_post_call_failure_hook(self, request_data: dict[str, Any], *_: Any, **__: Any) -> None:
            call = _call.get()
            if call and not call.charged.is_set():
                _charge_for_the_lost_answer(call, request_data)
                # LiteLLM's own hook comes next, and charges a failed call before its answer ends.
                call.charged.set()

    deleted: set[str] = set()
    _replace_reservations()
    _follow_charges(deleted)
    _archive_the_whole_spend(deleted)
    # LiteLLM loads its hooks once the application has started, when add_middleware is refused.
    app.middleware_stack = ReadToTheEnd(app.middleware_stack or app.build_middleware_stack())
    return Budget()


def __getattr__(name: str) -> Any:
    """LiteLLM asks for `budget`. Until then nothing of LiteLLM is imported, so the rules can be tested without it."""
    if name != "budget":
        raise AttributeError(name)
    from litellm.proxy.proxy_server import app

    # LiteLLM runs this file anew each time that it reads its configuration.
    if not hasattr(app.state, "keyless_budget"):
        app.state.keyless_budget = _install(app)
    return app.state.keyless_budget
