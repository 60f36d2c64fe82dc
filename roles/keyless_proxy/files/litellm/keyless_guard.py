"""A LiteLLM hook that keeps the model route from becoming a way round a sandbox's egress list.

Put this file beside LiteLLM's config.yaml, and add `keyless_guard.guard` to `litellm_settings.callbacks`.
A virtual key may then use only those of FEATURES that its `metadata.keyless_allow` lists.

It wraps LiteLLM's authentication rather than use a pre-call hook, which token counting skips.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

VERSION = 3
CREDENTIALS, MEDIA, MCP, WEB = FEATURES = ("client_credentials", "remote_media", "mcp_servers", "web_tools")
# A field that may be one of LiteLLM's own arguments. CREDENTIALS allows it, but is too much to advise for it.
UNKNOWN = "unknown"

# A feature, and the place in the request that needs it.
Need = tuple[str, str]
_guarded: ContextVar[int] = ContextVar("keyless_guard")


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _plain(name: object) -> str:
    """Google's API takes both fileUri and file_uri."""
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", str(name)).lower()


# LiteLLM takes any other field of a body as an argument of its own, or hands it to the provider.
_SETTINGS = _names("""
    model stream stream_options max_tokens max_completion_tokens max_output_tokens temperature top_p top_k min_p n
    stop stop_sequences seed presence_penalty frequency_penalty repetition_penalty logit_bias logprobs top_logprobs
    response_format text output_config output_format verbosity modalities audio user safety_identifier service_tier
    reasoning reasoning_effort thinking speed parallel_tool_calls max_tool_calls function_call store include
    truncation prompt_cache_key prompt_cache_retention prompt_cache_options cache_control
    context_management client_metadata safety_settings tool_config dimensions encoding_format safeguards
""")
_CONVERSATION = _names("messages input system instructions contents system_instruction prediction tool_choice")
_NESTED_REQUESTS = _names("config generation_config generate_content_request")
_GENERATION_SETTINGS = _SETTINGS | _names("""
    candidate_count response_mime_type response_schema response_json_schema response_modalities response_logprobs
    thinking_config media_resolution speech_config image_config
""")
_STEERING = re.compile(r"api_(key|base|version)|base_url|headers|extra_\w+|\w*(fallbacks|callback|metadata)")
_METADATA = _names("user_id session_id trace_id")
_FEATURE_FIELDS = {
    **dict.fromkeys(_names("mcp_servers"), MCP),
    **dict.fromkeys(_names("cached_content conversation previous_response_id vector_store_ids"), MEDIA),
    **dict.fromkeys(_names("web_search_options search_parameters enable_search plugins container prompt"), WEB),
}

# The client runs these tools itself. The search tools only choose among the request's own definitions.
_CLIENT_TOOL = re.compile(
    r"function|custom|namespace|local_shell|shell|apply_patch|computer|computer_use_preview|tool_search"
    r"|(bash|text_editor|computer|memory)_\d{8}|tool_search_tool_(regex|bm25)(_\d{8})?"
)
_TOOL_FIELDS = _names("""
    type name description input_schema parameters output_schema strict function custom format function_declarations
    cache_control defer_loading input_examples eager_input_streaming allowed_callers execution environment tools
    display_width display_height display_width_px display_height_px display_number enable_zoom max_characters
""")
_SEARCH_MODEL = re.compile(r":online|-search(-|$)|deep-research|(^|/)(sonar|perplexity/|groq/compound)", re.IGNORECASE)

_TEXT = _names("""
    text content output input system instructions system_instruction contents parts thinking reasoning_content refusal
    summary arguments title context description filename display_name
""")
# A tool call's arguments and a citation are data that nobody follows, whatever they hold.
_OPAQUE = {
    "tool_use": {"input"},
    "search_result": {"source"},
    "text": {"citations", "annotations"},
    "output_text": {"annotations"},
    "local_shell_call": {"action"},
    "shell_call": {"action"},
    "shell_call_output": {"output"},
    "apply_patch_call": {"operation"},
    "tool_search_call": {"arguments"},
    "function_call": {"args"},
    "function_response": {"response"},
    "function": {"arguments"},
}
_REFERENCE = re.compile(r"(url|uri|file_id|file_data|image|video|audio)s?$")
_INLINE_HEAD = re.compile(r"data:[\w.+/-]*(;[\w.+=-]+)*;base64,")
_BASE64 = re.compile(r"[\w+/=\s-]*", re.ASCII)
_PROVIDER_TOOL_RECORD = re.compile(r"server_tool_use|web_(search|fetch)_|.*code_(execution|interpreter)_")
_MODEL_ROUTE = re.compile(r"completions|messages|responses|/models/|token_counter")


def body_needs(body: Mapping[str, Any], where: str = "", settings: frozenset[str] = _SETTINGS) -> Iterator[Need]:
    for name, value in body.items():
        field, place = _plain(name), f"{where}{name}"
        if value is None or (field == "prompt" and isinstance(value, str)):
            continue
        if field in ("tools", "functions"):
            yield from _tools_needs(value, place)
        elif field in _CONVERSATION:
            yield from _content_needs(value, field, place)
            if field == "input":
                yield from _stored_items_needs(value, place, may_store=body.get("store") is not False)
        elif field in _NESTED_REQUESTS and isinstance(value, Mapping):
            yield from body_needs(value, f"{place}.", _GENERATION_SETTINGS)
        elif name == "metadata" and isinstance(value, Mapping):
            yield from ((CREDENTIALS, f"{place}.{key}") for key in value if _plain(key) not in _METADATA)
        elif field in _FEATURE_FIELDS:
            # An empty web_search_options turns the search on.
            yield from [(_FEATURE_FIELDS[field], place)] if value not in ([], False) else []
        elif field not in settings:
            yield CREDENTIALS if _STEERING.fullmatch(field) else UNKNOWN, place
            # extra_body and fallbacks can hold a whole request.
            for inner in _items(value):
                yield from body_needs(inner, f"{place}.") if isinstance(inner, Mapping) else ()


def _items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _stored_items_needs(items: Any, place: str, may_store: bool) -> Iterator[Need]:
    """An item that gives an ID in place of its content is filled in from what the provider has stored."""
    for item in _items(items):
        if not isinstance(item, Mapping) or not item.get("id"):
            continue
        kind = item.get("type") or ("message" if "role" in item else "item_reference")
        if kind == "reasoning":
            # Only OpenAI's models encrypt theirs. With `store: false`, an agent is handing another model's back.
            is_stored = may_store and not item.get("encrypted_content")
        else:
            given = {name for name, value in item.items() if value is not None}
            is_stored = kind == "item_reference" or given <= {"id", "type", "status", "role"}
        if is_stored:
            yield MEDIA, f"{place} of type {kind}, which names a stored item,"


def _tools_needs(tools: Any, place: str) -> Iterator[Need]:
    for tool in _items(tools):
        if not isinstance(tool, Mapping):
            yield WEB, place
            continue
        kind = str(tool.get("type") or "custom")
        if not _CLIENT_TOOL.fullmatch(kind):
            yield MCP if "mcp" in kind.lower() else WEB, f"{place} of type {kind}"
            continue
        for name in tool:
            if _plain(name) not in _TOOL_FIELDS:
                yield MCP if "mcp" in _plain(name) else WEB, f"{place}.{name}"
        if kind == "shell" and tool.get("environment") != {"type": "local"}:
            yield WEB, f"{place} of type shell, unless its environment is local"
        # On the way from Anthropic's format to OpenAI's, the name alone makes it the provider's search.
        if tool.get("name") == "web_search" and ("input_schema" in tool or "parameters" not in tool):
            yield WEB, f"{place} named web_search"
        yield from _tools_needs(tool.get("tools") or [], f"{place}.tools")


def _content_needs(value: Any, field: str, place: str) -> Iterator[Need]:
    """Outside the fields known to hold text, whatever could name a remote thing counts as one."""
    if isinstance(value, list):
        for item in value:
            yield from _content_needs(item, field, place)
    elif isinstance(value, Mapping):
        yield from _part_needs(value, field, place)
    elif isinstance(value, str) and value and field not in _TEXT and not _is_harmless(value, field):
        yield MEDIA, place


def _is_harmless(text: str, field: str) -> bool:
    head = _INLINE_HEAD.match(text)
    if head or field == "file_data":
        return bool(_BASE64.fullmatch(text, head.end() if head else 0)) and not text.startswith(("file-", "file_"))
    return not _REFERENCE.search(field) and "://" not in text


def _part_needs(part: Mapping[str, Any], field: str, place: str) -> Iterator[Need]:
    kind = str(part.get("type") or "")
    if kind.startswith("mcp_") or _PROVIDER_TOOL_RECORD.match(kind):
        yield MCP if kind.startswith("mcp_") else WEB, f"{place} of type {kind}"
        return
    if field == "audio" and "id" in part:
        yield MEDIA, f"{place}.id"
    opaque = _OPAQUE.get(kind) or _OPAQUE.get(field) or set()
    for name, value in part.items():
        is_text_document = (kind, name) == ("document", "source") and _is_text_source(value)
        if name == "tools":
            yield from _tools_needs(value or [], f"{place}.tools")
        elif name not in opaque and not is_text_document:
            yield from _content_needs(value, _plain(name), f"{place}.{name}")


def _is_text_source(source: Any) -> bool:
    return (
        isinstance(source, Mapping) and source.get("type") == "text" and set(source) <= {"type", "media_type", "data"}
    )


def header_needs(headers: Iterable[tuple[str, str]]) -> Iterator[Need]:
    """LiteLLM forwards a subscription's token, and a bearer token that is not the one it checked."""
    headers = [(name.lower(), value) for name, value in headers]
    logins = {value.split()[-1] for name, value in headers if name in ("authorization", "x-litellm-api-key") and value}
    if len(logins) > 1:
        yield CREDENTIALS, "a second credential in the Authorization header"
    for name, value in headers:
        if "sk-ant-oat" in value or name == "chatgpt-account-id" or name.startswith("x-pass-"):
            yield CREDENTIALS, f"the header {name}"


def model_needs(names: Iterable[str]) -> Iterator[Need]:
    return ((WEB, f"the model {name}, which searches the web") for name in names if _SEARCH_MODEL.search(name))


def requested_models(body: Mapping[str, Any], *others: object) -> set[str]:
    names = [body.get("model"), *others]
    for field, value in body.items():
        for entry in _items(value) if "fallbacks" in field else ():
            for inner in entry.values() if isinstance(entry, Mapping) else [entry]:
                names += _items(inner)
    return {part.strip() for name in names if isinstance(name, str) for part in name.split(",")}


def allowed_features(metadata: Mapping[str, Any] | None) -> set[str]:
    listed = (metadata or {}).get("keyless_allow")
    return {feature for feature in FEATURES if isinstance(listed, list) and feature in listed}


def refusal(needs: Iterable[Need], allowed: set[str]) -> str | None:
    places: dict[str, str] = {}
    for feature, place in needs:
        if (CREDENTIALS if feature == UNKNOWN else feature) not in allowed:
            places.setdefault(feature, "".join(filter(str.isprintable, place[:200])))
    if not places:
        return None
    unknown = places.pop(UNKNOWN, None)
    if not places:
        return (
            f"The keyless guard refused this request: it does not know the field {unknown}. "
            "Have the agent leave it out, or upgrade keyless.sandbox."
        )
    uses = "; ".join(f"{place} needs {feature}" for feature, place in places.items())
    remedy = f"To allow it, add {', '.join(places)} to the sandbox's provider_features."
    return f"The keyless guard refused this request: {uses}. {remedy}"


def _provider_models(router: Any, name: str) -> list[str]:
    deployments = router.get_model_list(model_name=name) if router else None
    return [deployment["litellm_params"]["model"] for deployment in deployments or ()]


def _is_unpriced(router: Any, name: str) -> bool:
    """True if any deployment of `name` is paid and has no price, declared or in LiteLLM's table."""
    for deployment in (router.get_model_list(model_name=name) if router else None) or ():
        params = deployment["litellm_params"]
        declared = [value for key, value in params.items() if "cost_per" in key and value is not None]
        if declared or params["model"].startswith(("ollama/", "ollama_chat/")):
            continue
        known = router.get_deployment_model_info(deployment["model_info"]["id"], params["model"]) or {}
        if not any(value for key, value in known.items() if "cost_per" in key or key == "tiered_pricing"):
            return True
    return False


def _has_budget(key: Any) -> bool:
    return key.max_budget is not None or bool(getattr(key, "budget_limits", None))


def _is_administrator(key: Any) -> bool:
    return bool(key.user_role == "proxy_admin" and "keyless_allow" not in (key.metadata or {}))


def judge(request: Any, body: Mapping[str, Any], key: Any, router: Any) -> str | None:
    """Why this key may not make this request, if it may not."""
    aliases = key.aliases or {}
    # LiteLLM follows a key's alias only where it is the whole name. Elsewhere it admits it, and calls its namesake.
    in_body, in_path = (
        aliases.get(name, name) if isinstance(name, str) else name
        for name in (body.get("model"), request.path_params.get("model_name"))
    )
    models = requested_models({**body, "model": in_body}, in_path, request.query_params.get("model"))
    misplaced = sorted(name for name in models if name in aliases and key.models and name not in key.models)
    if misplaced:
        return (
            f"The keyless guard refused this request: for this key, {misplaced[0]} is an alias, which works only as "
            f"the whole `model`. In a list or a fallback, write {aliases[misplaced[0]]}."
        )
    is_limited = _has_budget(key) or "keyless_cap" in request.scope
    unpriced = sorted(name for name in models if is_limited and _is_unpriced(router, name))
    if unpriced:
        return (
            f"The keyless guard refused this request: this key has a budget, and {', '.join(unpriced)} has no known "
            "price. In keyless_proxy_models, give the model a `price`, or `free: true`."
        )
    names = [*models, *(model for name in models for model in _provider_models(router, name))]
    needs = [*header_needs(request.headers.items()), *model_needs(names), *body_needs(body)]
    # For keyless_budget.py: what the provider fetches is not in the size of the request.
    request.scope["keyless_features"] = {CREDENTIALS if feature == UNKNOWN else feature for feature, _why in needs}
    return refusal(needs, allowed_features(key.metadata))


def _install() -> Any:
    from fastapi import Depends, WebSocketException
    from litellm.integrations.custom_logger import CustomLogger
    from litellm.proxy import proxy_server
    from litellm.proxy._types import ProxyException
    from litellm.proxy.auth import user_api_key_auth as auth
    from litellm.proxy.auth.route_checks import RouteChecks
    from litellm.proxy.common_utils import http_parsing_utils as parsing

    read_body = getattr(parsing, "read_request_body", None) or parsing._read_request_body

    @functools.wraps(auth.user_api_key_auth)
    async def authenticate(request: Any, **credentials: Any) -> Any:
        key = await auth.user_api_key_auth(request=request, **credentials)
        _guarded.set(VERSION)
        route = request.scope["route"].path
        if not _is_administrator(key) and (_MODEL_ROUTE.search(route) or RouteChecks.is_llm_api_route(route)):
            message = judge(request, await read_body(request), key, proxy_server.llm_router)
            if message:
                raise ProxyException(message=message, type="keyless_guard", param=None, code=403)
        return key

    @functools.wraps(auth.user_api_key_auth_websocket)
    async def authenticate_websocket(websocket: Any) -> Any:
        key = await auth.user_api_key_auth_websocket(websocket)
        if not _is_administrator(key) and allowed_features(key.metadata) != set(FEATURES):
            raise WebSocketException(1008, "The keyless guard cannot inspect a WebSocket. Use HTTP.")
        return key

    caller = Depends(auth.user_api_key_auth)

    async def report(key: Any = caller) -> dict[str, Any]:
        if not _is_administrator(key):
            raise ProxyException(message="Only the master key may ask.", type="keyless_guard", param=None, code=403)
        router = proxy_server.llm_router
        names = {deployment["model_name"] for deployment in (router.get_model_list() if router else None) or ()}
        # A wildcard has no one price. Its models are judged as they are called.
        unpriced = sorted(name for name in names if "*" not in name and _is_unpriced(router, name))
        hooks = [name for name in ("keyless_budget", "keyless_http") if hasattr(proxy_server.app.state, name)]
        # Reading the mark proves that requests do pass through `authenticate`.
        return {"guard": _guarded.get(), "hooks": hooks, "unpriced_models": unpriced}

    proxy_server.app.dependency_overrides[auth.user_api_key_auth] = authenticate
    proxy_server.app.dependency_overrides[auth.user_api_key_auth_websocket] = authenticate_websocket
    proxy_server.app.add_api_route("/keyless/guard", report, methods=["GET"], response_model=None)
    return CustomLogger()


def __getattr__(name: str) -> Any:
    """LiteLLM asks for `guard`. Until then nothing of LiteLLM is imported, so the rules can be tested without it."""
    if name != "guard":
        raise AttributeError(name)
    globals()["guard"] = _install()
    return globals()["guard"]
