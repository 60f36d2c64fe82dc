"""What each vendor refuses. Each reader raises Refused, or returns the conversation in a form that all share.

The rules come from the vendors' documentation and from the errors that their users report. Ollama's were seen on 0.24.
"""

import json
import re
from dataclasses import dataclass, field

# What the stand-in signs its thoughts with. It is base64, as a real one is.
SIGNATURE = "c3RhbmQtaW4tc2lnbmF0dXJl"
# Google accepts these in place of a signature.
_SKIP_SIGNATURE = ("skip_thought_signature_validator", "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=")
_OLLAMAS_OWN_CONTEXT = 4096
_GEMINI_SCHEMA = """type format title description nullable enum items properties required anyOf default example pattern
    minimum maximum minItems maxItems minLength maxLength minProperties maxProperties propertyOrdering"""
_ANTHROPIC_FIELDS = """model messages max_tokens system stream tools tool_choice temperature top_p top_k thinking
    metadata stop_sequences output_config output_format context_management service_tier speed cache_control
    safeguards"""
_CHAT_FIELDS = """model messages stream stream_options tools tool_choice parallel_tool_calls temperature top_p stop
    n seed max_tokens max_completion_tokens response_format reasoning_effort verbosity user safety_identifier store
    metadata prompt_cache_key prompt_cache_retention service_tier"""
_RESPONSES_FIELDS = """model input instructions stream stream_options tools tool_choice parallel_tool_calls reasoning
    text temperature top_p max_output_tokens include store user safety_identifier metadata client_metadata truncation
    prompt_cache_key prompt_cache_retention prompt_cache_options service_tier context_management"""


class Refused(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Refused(message)


@dataclass
class Conversation:
    #: Each tool's schema, by name.
    tools: dict = field(default_factory=dict)
    #: The arguments of each call, with its result.
    exchanges: list = field(default_factory=list)
    #: What the user's turns say.
    texts: list = field(default_factory=list)
    images: int = 0
    #: The calls that await a result: their arguments, by id.
    pending: dict = field(default_factory=dict)
    ids: set = field(default_factory=set)

    def call(self, call_id, arguments):
        require(call_id and call_id not in self.ids, f"tool call ids must be unique: {call_id}")
        require(isinstance(arguments, dict), "a tool call's arguments must be an object")
        self.ids.add(call_id)
        self.pending[call_id] = arguments

    def result(self, call_id, text):
        require(call_id in self.pending, f"a tool result answers no call of the turn before it: {call_id}")
        self.exchanges.append((self.pending.pop(call_id), text))

    def settled(self):
        require(not self.pending, f"tool calls must be followed at once by their results: {list(self.pending)}")

    def tool(self, name, schema):
        require(re.fullmatch(r"[\w-]{1,64}", name or "", re.ASCII), f"invalid tool name: {name}")
        require(name not in self.tools, f"tool names must be unique: {name}")
        self.tools[name] = schema or {}

    def read(self, content):
        """The text of any format's content. Its images are counted."""
        parts = _parts(content)
        self.images += sum(part["type"] in ("image", "image_url", "input_image") for part in parts)
        return "\n".join(part["text"] for part in parts if "text" in part)


def _parts(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content or []


def _only(fields, body):
    require(set(body) <= set(fields.split()), f"unknown parameter: {sorted(set(body) - set(fields.split()))}")


def anthropic(body):
    _only(_ANTHROPIC_FIELDS, body)
    require("max_tokens" in body, "max_tokens: Field required")
    require(not {"temperature", "top_p"} <= set(body), "`temperature` and `top_p` cannot both be specified")
    require(json.dumps(body).count('"cache_control": {') <= 4, "A maximum of 4 blocks with cache_control")
    if (thinking := body.get("thinking", {})).get("type") in ("enabled", "adaptive"):
        require(body.get("temperature", 1) == 1, "`temperature` may only be set to 1 when thinking is enabled")
        require(thinking.get("budget_tokens", 0) < body["max_tokens"], "`max_tokens` must exceed the thinking budget")
    seen = Conversation()
    for tool in body.get("tools") or ():
        schema = tool.get("input_schema", {})
        require(schema.get("type") == "object", f"{tool.get('name')}: input_schema.type must be 'object'")
        require(not {"oneOf", "anyOf", "allOf"} & set(schema), "input_schema does not support a union at the top level")
        seen.tool(tool["name"], schema)
    for message in body["messages"]:
        require(message["role"] in ("user", "assistant"), f"unexpected role {message['role']}")
        require(message["content"], "messages must have non-empty content")
        _anthropic_message(seen, message["role"], _parts(message["content"]))
    require(body["messages"][-1]["role"] == "user", "This model does not support assistant message prefill")
    seen.settled()
    return seen


def _anthropic_message(seen, role, blocks):
    if role == "assistant":
        seen.settled()
    for block in blocks:
        require(block["type"] != "text" or block["text"].strip(), "text content blocks must be non-empty")
        if block["type"] == "tool_use":
            require(re.fullmatch(r"[\w-]+", block["id"], re.ASCII), "tool_use.id: String should match pattern")
            seen.call(block["id"], block["input"])
        elif block["type"] == "tool_result":
            seen.result(block["tool_use_id"], seen.read(block.get("content")))
        elif block["type"] == "thinking":
            require(block.get("signature") == SIGNATURE, "Invalid `signature` in `thinking` block")
        elif role == "user":
            seen.settled()
            seen.texts.append(seen.read([block]))


def _reasoning_model(body, effort):
    """OpenAI's own, from GPT-5 on."""
    for name in ("user", "safety_identifier", "prompt_cache_key"):
        require(len(body.get(name) or "") <= 64, f"Invalid '{name}': string too long")
    if effort != "none":
        require("top_p" not in body, "Unsupported parameter: 'top_p' is not supported with this model")
        require(body.get("temperature", 1) == 1, "Unsupported value: 'temperature' supports only the default (1)")


def openai_chat(body):
    _only(_CHAT_FIELDS, body)
    is_openai = body["model"].startswith("gpt-5")
    if is_openai:
        _reasoning_model(body, body.get("reasoning_effort"))
        require("max_tokens" not in body, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'")
        require(
            not body.get("tools") or body.get("reasoning_effort", "none") == "none",
            "Function tools with reasoning_effort are not supported in /v1/chat/completions",
        )
    require(body.get("tools") != [], "Invalid 'tools': empty array")
    for name in ("tool_choice", "parallel_tool_calls"):
        require(name not in body or "tools" in body, f"'{name}' is only allowed when 'tools' are specified")
    seen = _with_functions(body)
    for message in body["messages"]:
        role, kinds = message["role"], {part["type"] for part in _parts(message.get("content"))}
        require(role in ("system", "user", "assistant", "tool", *["developer"] * is_openai), f"unknown role {role}")
        require(kinds <= {"text", *(["image_url", "file"] * (role == "user"))}, f"a {role} message holds {kinds}")
        if role == "tool":
            seen.result(message["tool_call_id"], seen.read(message["content"]))
            continue
        seen.settled()
        require(message.get("content") is not None or message.get("tool_calls"), "content or tool_calls must be set")
        for call in message.get("tool_calls") or ():
            require(len(call["id"]) <= 40, "Invalid 'tool_calls.id': string too long")
            seen.call(call["id"], json.loads(call["function"]["arguments"]))
        if role == "user":
            seen.texts.append(seen.read(message["content"]))
    seen.settled()
    return seen


def _with_functions(body):
    seen = Conversation()
    for tool in body.get("tools") or ():
        require(tool.get("type") == "function", f"unknown tool type {tool.get('type')}")
        seen.tool(tool["function"]["name"], tool["function"].get("parameters"))
    return seen


def openai_responses(body):
    _only(_RESPONSES_FIELDS, body)
    _reasoning_model(body, (body.get("reasoning") or {}).get("effort"))
    require(body.get("max_output_tokens", 16) >= 16, "Invalid 'max_output_tokens': below the minimum of 16")
    seen = Conversation()
    for tool in body.get("tools") or ():
        if tool["type"] == "function":
            seen.tool(tool["name"], tool.get("parameters"))
    for item in body["input"]:
        kind = item.get("type", "message")
        if kind == "function_call":
            require(len(item["call_id"]) <= 64, "Invalid 'call_id': string too long")
            require(item.get("id", "fc").startswith("fc"), "Expected an ID that begins with 'fc'")
            seen.call(item["call_id"], json.loads(item["arguments"]))
        elif kind == "function_call_output":
            seen.result(item["call_id"], seen.read(item["output"]))
        elif kind == "reasoning":
            require(item.get("encrypted_content") in (SIGNATURE, None), "The encrypted content could not be verified")
            require(item.get("encrypted_content") or body.get("store", True), "Items are not persisted")
        elif kind == "message" and item["role"] == "user":
            kinds = {part["type"] for part in item["content"] if isinstance(part, dict)}
            require(kinds <= {"input_text", "input_image", "input_file"}, f"Invalid content type in {kinds}")
            seen.texts.append(seen.read(item["content"]))
    seen.settled()
    return seen


def _camel(mapping):
    """Google takes both spellings."""
    return {re.sub("_(.)", lambda found: found[1].upper(), name): value for name, value in mapping.items()}


def _gemini_schema(schema):
    _only(_GEMINI_SCHEMA, _camel(schema))
    require(str(schema.get("type")).lower() != "array" or "items" in schema, "items: missing field")
    inner = [*schema.get("properties", {}).values(), *_camel(schema).get("anyOf", ())]
    for each in [*inner, *([schema["items"]] if "items" in schema else [])]:
        _gemini_schema(each)


def gemini(body):
    body, seen = _camel(body), Conversation()
    _only("contents systemInstruction tools toolConfig generationConfig safetySettings model", body)
    for tool in body.get("tools") or ():
        for function in _camel(tool).get("functionDeclarations", ()):
            _gemini_schema(function.get("parameters", {}))
            seen.tool(function["name"], function.get("parameters") or _camel(function).get("parametersJsonSchema"))
    unsigned, before = False, None
    for content in body["contents"]:
        role, parts = content.get("role", "user"), [_camel(part) for part in content["parts"]]
        require(role in ("user", "model") and parts, "contents.parts must not be empty, and roles are user and model")
        for signature in filter(None, (part.get("thoughtSignature") for part in parts)):
            require(signature in (SIGNATURE, *_SKIP_SIGNATURE), "Corrupted thought signature")
        calls = [part for part in parts if "functionCall" in part]
        results = [part["functionResponse"] for part in parts if "functionResponse" in part]
        require(len(results) == len(seen.pending), "the number of function responses must equal the number of calls")
        for call_id, result in zip(list(seen.pending), results):
            seen.result(call_id, json.dumps(result["response"]))
            seen.images += len(result.get("parts", ()))
        require(not calls or before == "user", "a function call turn must come after a user or function response turn")
        for part in calls:
            seen.call(f"call-{len(seen.ids)}", part["functionCall"].get("args", {}))
        # Only the steps since the user last spoke are checked.
        unsigned = (unsigned and bool(role == "model" or results)) or bool(calls and "thoughtSignature" not in calls[0])
        if role == "user":
            seen.images += sum("inlineData" in part for part in parts)
            seen.texts += [part["text"] for part in parts if "text" in part]
        before = role
    require(not unsigned, "Function call is missing a thought_signature")
    seen.settled()
    return seen


def capabilities(model):
    """Of an Ollama model. Those with a tag can think and see."""
    return ["completion", "tools", *(["thinking", "vision"] if ":" in model else [])]


def ollama(body):
    able = capabilities(body["model"])
    require(not body.get("think") or "thinking" in able, f'"{body["model"]}" does not support thinking')
    # Ollama itself cuts the prompt, and says so only in its log.
    fits = len(json.dumps(body)) / 4 <= body.get("options", {}).get("num_ctx", _OLLAMAS_OWN_CONTEXT)
    require(fits or body.get("truncate") is False, "the prompt would be cut without a word")
    require(fits, "the input length exceeds the context length")
    seen = _with_functions(body)
    for message in body["messages"]:
        role, text = message["role"], message.get("content", "")
        # A model's template leaves out any other role.
        require(role in ("system", "user", "assistant", "tool"), f"a message with the role {role} would be lost")
        require(isinstance(text, str), "cannot unmarshal content into a string")
        require(not message.get("images") or "vision" in able, "this model is missing data required for image input")
        seen.images += len(message.get("images") or ())
        if role == "tool":
            # Templates go by order, not by id.
            seen.result(next(iter(seen.pending), None), text)
            continue
        seen.settled()
        for call in message.get("tool_calls") or ():
            seen.call(f"call-{len(seen.ids)}", call["function"]["arguments"])
        if role == "user":
            seen.texts.append(text)
    seen.settled()
    return seen
