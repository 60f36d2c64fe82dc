"""For keyless_budget.py: the most that a call can cost, and what one did cost."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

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
_INPUT_PRICE = re.compile(r"input_cost_per_(\w+_)?token|cache_creation_input_token_cost")
_OUTPUT_PRICE = re.compile(r"output_cost_per_(\w+_)?token")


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
