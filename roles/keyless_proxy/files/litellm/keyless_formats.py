"""A LiteLLM hook that mends its translation between one vendor's agent and another's model.

Put this file beside LiteLLM's config.yaml, and add `keyless_formats.formats` to `litellm_settings.callbacks`.
It wraps some of LiteLLM's internals, and stops LiteLLM from starting if one of them is gone.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from typing import Any

Json = dict[str, Any]
Wrapper = Callable[..., Any]

_NO_IMAGE = {"type": "text", "text": "[An image is left out here: this model cannot see images.]"}
_OLLAMA_OVERFLOW = "exceeds the context length"
# Where a call or its result carries Gemini's name and id, until `paired` has read them.
ORIGIN = "keyless_origin"


def paired(messages: Iterable[Json]) -> list[Json]:
    """Give each tool call an id of its own, and put the results right after their calls.

    In Gemini's format ids are optional, and a turn may mix results with images and text.
    """
    turns: list[tuple[Json, list[Json]]] = []
    waiting: list[tuple[tuple[Any, Any], Json, list[Json]]] = []
    numbers = itertools.count()
    for message in messages:
        origin = message.pop(ORIGIN, None)
        alike = [entry for entry in waiting if origin and entry[0][0] == origin[0]]
        if alike:
            answered = next((entry for entry in alike if entry[0] == origin), alike[0])
            waiting.remove(answered)
            answered[2].append({**message, "tool_call_id": answered[1]["id"]})
            continue
        results: list[Json] = []
        turns.append((message, results))
        if calls := message.get("tool_calls"):
            waiting = [(call.pop(ORIGIN), call, results) for call in calls]
            for call in calls:
                call["id"] = f"call{next(numbers):05}"  # Mistral takes only nine letters and digits.
    return [each for message, results in turns for each in (message, *results)]


def in_order_of_calls(messages: Iterable[Json]) -> list[Json]:
    """Agents send results as they finish. An open model's template drops the ids, so only the order pairs them."""
    ordered: list[Json] = []
    for are_results, group in itertools.groupby(messages, lambda message: message.get("role") == "tool"):
        calls = ordered[-1].get("tool_calls") if are_results and ordered else None
        places = {call.get("id"): place for place, call in enumerate(calls or ())}
        ordered += sorted(group, key=lambda message: places.get(message.get("tool_call_id"), len(places)))
    return ordered


def _is_image(part: Any) -> bool:
    return isinstance(part, Mapping) and part.get("type") == "image_url"


def _parts(message: Any) -> list[Any]:
    content = message.get("content")
    return content if isinstance(content, list) else []


def within_capabilities(request: Json, capabilities: list[str]) -> Json:
    """Ollama refuses a request for what its model cannot do. An image would stay in the history, and spoil them all."""
    fitted = dict(request)
    if "thinking" not in capabilities:
        fitted.pop("reasoning_effort", None)
        fitted.pop("thinking", None)
    if "vision" not in capabilities:
        fitted["messages"] = [
            {**message, "content": [_NO_IMAGE if _is_image(part) else part for part in _parts(message)]}
            if _parts(message)
            else message
            for message in request["messages"]
        ]
    return fitted


def _asks_for_a_capability(request: Json) -> bool:
    has_image = any(_is_image(part) for message in request["messages"] for part in _parts(message))
    return has_image or bool(request.get("reasoning_effort") or request.get("thinking"))


def with_one_sampler(request: Json) -> Json:
    """Claude refuses the two together, whoever hosts it, and Gemini CLI always sends both."""
    return {name: value for name, value in request.items() if name != "top_p" or request.get("temperature") is None}


def _wraps(owner: Any, name: str) -> Callable[[Wrapper], None]:
    """The decorated function takes the original, and then the original's arguments."""
    original = getattr(owner, name)

    def install(wrapper: Wrapper) -> None:
        setattr(owner, name, functools.wraps(original)(lambda *args, **kwargs: wrapper(original, *args, **kwargs)))

    return install


def _mend_gemini_requests() -> None:
    from litellm.google_genai.adapters import transformation as gemini

    def marked(names: tuple[str, str], convert: Wrapper, part: Any) -> Json | None:
        if (converted := convert(part)) is None:
            return None
        given = part.get(names[0]) or part[names[1]]
        return {**converted, ORIGIN: (given.get("name"), given.get("id"))}

    _wraps(gemini, "_genai_tool_call")(functools.partial(marked, ("functionCall", "function_call")))
    _wraps(gemini, "_genai_tool_response")(functools.partial(marked, ("functionResponse", "function_response")))

    @_wraps(gemini.GoogleGenAIAdapter, "_transform_contents_to_messages")
    def messages(convert: Wrapper, adapter: Any, contents: Any, system_instruction: Any = None) -> list[Json]:
        # LiteLLM reads only the first part.
        texts = [part["text"] for part in (system_instruction or {}).get("parts", ()) if "text" in part]
        return paired(convert(adapter, contents, {"parts": [{"text": "\n\n".join(texts)}]} if texts else None))

    @_wraps(gemini.GoogleGenAIAdapter, "_add_generic_litellm_params_to_request")
    def settings(add: Wrapper, adapter: Any, completion_request_dict: Json, litellm_params: Any = None) -> Json:
        context = getattr(litellm_params, "num_ctx", None)
        return {**add(adapter, completion_request_dict, litellm_params), **({"num_ctx": context} if context else {})}


def _mend_gemini_streams() -> None:
    from litellm.google_genai.adapters.transformation import GoogleGenAIAdapter
    from litellm.types.utils import Delta

    @_wraps(GoogleGenAIAdapter, "translate_streaming_completion_to_generate_content")
    def chunk(translate: Wrapper, adapter: Any, response: Any, wrapper: Any) -> Any:
        """LiteLLM holds a call back until its arguments are JSON, which those of a call without any never are."""
        choice = response.choices[0] if response.choices else None
        bare = [index for index, call in wrapper.accumulated_tool_calls.items() if not call["arguments"]]
        if bare and choice and choice.finish_reason and not choice.delta.tool_calls:
            calls = [{"index": index, "function": {"arguments": "{}"}} for index in bare]
            choice = choice.model_copy(update={"delta": Delta(content=choice.delta.content, tool_calls=calls)})
            response = response.model_copy(update={"choices": [choice]})
        return translate(adapter, response, wrapper)


def _keep_gemini_call_ids() -> None:
    """The translated call would be filed under a new id, and the gate's log could not find its cost."""
    from litellm.google_genai.adapters.handler import GenerateContentToCompletionHandler as Handler

    prepare = Handler._prepare_completion_kwargs

    def with_the_id(**arguments: Any) -> Json:
        given = (arguments.get("extra_kwargs") or {}).get("litellm_call_id")
        return {**prepare(**arguments), **({"litellm_call_id": given} if given else {})}

    Handler._prepare_completion_kwargs = staticmethod(with_the_id)


def _leave_caching_to_gemini() -> None:
    from litellm.llms.anthropic.messages.adapters.transformation import LiteLLMAnthropicMessagesAdapter as Adapter

    consumes = Adapter.target_consumes_cache_control
    # Claude Code moves its cache marks at every turn, so Google would store, and bill, a new cache each time.
    Adapter.target_consumes_cache_control = staticmethod(
        lambda model: consumes(model) and "gemini" not in model.lower()
    )


def _refuse_what_ollama_would_cut() -> None:
    from litellm.llms.ollama.chat.transformation import OllamaChatConfig

    @_wraps(OllamaChatConfig, "transform_request")
    def request(transform: Wrapper, *args: Any, **kwargs: Any) -> Json:
        return {**transform(*args, **kwargs), "truncate": False}

    @_wraps(OllamaChatConfig, "get_error_class")
    def error(make: Wrapper, config: Any, error_message: str, status_code: int, headers: Any) -> Any:
        if _OLLAMA_OVERFLOW in str(error_message):
            # Claude Code compacts when it reads the first four words.
            error_message = "prompt is too long for the model's context. Raise its `context`, if the model allows more."
        return make(config, error_message, status_code, headers)


async def _ollama_capabilities(request: Json) -> list[str] | None:
    """None if Ollama does not tell. The call itself then reports what is wrong."""
    import litellm
    from litellm.llms.ollama.common_utils import OllamaModelInfo

    url = OllamaModelInfo.get_server_api_base(request.get("api_base")) + "/api/show"
    login = {"Authorization": f"Bearer {request['api_key']}"} if request.get("api_key") else {}
    body = {"model": request["model"].removeprefix("ollama_chat/")}
    try:
        reply = await litellm.module_level_aclient.post(url, json=body, headers=login, timeout=30)
        capabilities: list[str] | None = reply.json().get("capabilities")
    except Exception:
        return None
    return capabilities


async def _fitted(request: Json, call_type: Any) -> Json:
    model = str(request.get("model"))
    provider = request.get("custom_llm_provider") or model.partition("/")[0]
    if provider == "anthropic" or "claude" in model.lower():
        request = with_one_sampler(request)
    # A request in any other format comes here a second time, once it is translated.
    if call_type != "acompletion" or not request.get("messages"):
        return request
    request = {**request, "messages": in_order_of_calls(request["messages"])}
    if provider == "ollama_chat" and _asks_for_a_capability(request) and (able := await _ollama_capabilities(request)):
        return within_capabilities(request, able)
    return request


def _install() -> Any:
    from litellm.integrations.custom_logger import CustomLogger

    class Formats(CustomLogger):
        async def async_pre_call_deployment_hook(self, kwargs: Json, call_type: Any) -> Json:
            return await _fitted(kwargs, call_type)

    if not hasattr(CustomLogger, "async_pre_call_deployment_hook"):
        raise ImportError("This LiteLLM has no async_pre_call_deployment_hook, which keyless_formats needs.")
    _mend_gemini_requests()
    _mend_gemini_streams()
    _keep_gemini_call_ids()
    _leave_caching_to_gemini()
    _refuse_what_ollama_would_cut()
    return Formats()


def __getattr__(name: str) -> Any:
    """LiteLLM asks for `formats`. Until then nothing of LiteLLM is imported, so the rest can be tested without it."""
    if name != "formats":
        raise AttributeError(name)
    from litellm.proxy.proxy_server import app

    # LiteLLM runs this file anew each time that it reads its settings, and nothing may be wrapped twice.
    if not hasattr(app.state, "keyless_formats"):
        app.state.keyless_formats = _install()
    return app.state.keyless_formats
