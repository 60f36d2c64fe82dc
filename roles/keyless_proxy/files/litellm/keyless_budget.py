"""A LiteLLM hook that holds a key to its budget, however many calls it makes at once and whichever it abandons.

Put this file, keyless_costs.py and keyless_line.py beside LiteLLM's config.yaml, and add `keyless_budget.budget` to
`litellm_settings.callbacks`.
"""

from __future__ import annotations

import asyncio
import contextlib
import functools
import math
import os
import re
import sys
from collections.abc import Collection, Mapping
from typing import Any

# LiteLLM loads a hook by its path, and does not look beside it for what the hook imports.
if os.path.dirname(__file__) not in sys.path:
    sys.path.append(os.path.dirname(__file__))

from keyless_costs import ceiling, cost, demand, estimated_usage, limit_names, reported_usage, uncharged
from keyless_line import Call, Lines, current_call, in_background, take_turn

# LiteLLM may never charge a stream that ends in an error.
BROKEN_STREAM_SECONDS = 3
_ERROR = re.compile(rb'"error": ?\{')


class ReadToTheEnd:
    """Hides from LiteLLM that a paid call's client has left or stalled. Only an answer's end tells its cost."""

    def __init__(self, app: Any) -> None:
        self.app = app

    async def __call__(self, scope: dict[str, Any], receive: Any, send: Any) -> None:
        limits = limit_names(scope["path"]) if scope.get("method") == "POST" else None
        call = None if limits is None else Call(limits)
        current_call.set(call)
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

        delivery = in_background(deliver())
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

    def refusal(status: int, kind: str, message: str, label: str = "", **more: Any) -> Any:
        # For keyless_http. Some formats' answers lose the type.
        call.request.scope["keyless_refusal"] = label or kind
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

    async def left_of_the_cap() -> float:
        await money_left()
        try:
            spent = float(await capped.meter.spent())
        except Exception as error:
            raise refusal(503, "no_db_connection", "The proxy cannot read what this task has spent.") from error
        if spent >= capped.cap:
            message = f"This task's budget has been exceeded! Current cost: {spent}, Max budget: {capped.cap}"
            raise refusal(422, "budget_exceeded", message, label="cap_exceeded")
        return float(capped.cap - spent)

    token, capped = key.token, call.request.scope.get("keyless_cap")
    if not await take_turn(lines, call, token, dollars, money_left, capped and (capped.meter.id, left_of_the_cap)):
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
    if not (call.charged.is_set() or call.is_being_charged or call.record.async_success_log_enqueued):
        error = ConnectionError("The provider ended its stream with an error.")
        await proxy_server.proxy_logging_obj.post_call_failure_hook(original_exception=error, **call.hooked)


def _replace_reservations() -> None:
    """LiteLLM's own miss `system` and tools, and count as spent. They stay for teams' budgets, and other routes."""
    from litellm.proxy.spend_tracking import budget_reservation

    reserve = budget_reservation.reserve_budget_for_request

    @functools.wraps(reserve)
    async def reserve_the_rest(**arguments: Any) -> Any:
        call = current_call.get()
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
        if call := current_call.get():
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
            call = current_call.get()
            if call and call.request and not call.is_started:
                if user_api_key_dict.max_budget is not None or "keyless_cap" in call.request.scope:
                    await _admit(lines, call, user_api_key_dict, str(data.get("model")))
                call.is_started, call.record = True, data.get("litellm_logging_obj")
                call.hooked = {"request_data": data, "user_api_key_dict": user_api_key_dict}

        def log_post_api_call(self, kwargs: Mapping[str, Any], *_: Any, **__: Any) -> None:
            if call := current_call.get():
                call.providers_answer = kwargs.get("original_response")

        async def async_post_call_failure_hook(self, request_data: dict[str, Any], *_: Any, **__: Any) -> None:
            call = current_call.get()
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
