"""One vendor's format on another's model, against the strict stand-in. tests/slow has the same with real agents."""

import json

import pytest

from tests.support.proxy import FORMATS, call, provider_requests
from tests.support.vendors.story import NO_IMAGE

pytestmark = pytest.mark.proxy_only

STORY = "[story 5000 picture.png]"
PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
TOOLS = {"run_shell_command": "command", "read_file": "file_path"}


def schema(field):
    return {"type": "object", "properties": {field: {"type": "string"}}}


def as_gemini_cli(model, contents):
    """The step of the story, and the parts of the reply."""
    path, _body = FORMATS["gemini"](model, "", stream=True)
    functions = [{"name": name, "parametersJsonSchema": schema(field)} for name, field in TOOLS.items()]
    body = {
        "contents": contents,
        "systemInstruction": {"parts": [{"text": "First rule."}, {"text": "Second rule."}]},
        "tools": [{"functionDeclarations": functions}],
        "generationConfig": {"temperature": 1, "topP": 0.95},
    }
    with provider_requests() as seen:
        reply = call(path, body)
    assert reply.status == 200, reply.text
    (request,) = (one for one in seen if "step" in one)
    assert "Second rule." in json.dumps(request)
    events = [json.loads(line[5:]) for line in reply.text.splitlines() if line.startswith("data:")]
    return request["step"], [part for event in events for part in event["candidates"][0]["content"]["parts"]]


def run(function_call):
    output = function_call["args"].get("command", "").replace("$((6 * 7))", "42")
    result = {"functionResponse": {"name": function_call["name"], "response": {"output": output}}}
    return [result] if output else [result, {"inlineData": {"mimeType": "image/png", "data": PICTURE}}]


@pytest.mark.parametrize("model", ["claude-sonnet", "gpt", "compatible-test", "tagged-test", "ollama-test"])
def test_parallel_calls_and_an_image_in_geminis_format(model):
    contents, steps = [{"role": "user", "parts": [{"text": STORY}]}], []
    for _turn in range(3):
        step, parts = as_gemini_cli(model, contents)
        results = [result for part in parts if "functionCall" in part for result in run(part["functionCall"])]
        contents += [{"role": "model", "parts": parts}, {"role": "user", "parts": results}]
        steps.append(step)
    assert steps == ["parallel", "look", "unseen" if model == "ollama-test" else "seen"]


@pytest.mark.parametrize("model", ["claude-sonnet", "compatible-test", "ollama-test"])
def test_a_call_without_arguments_arrives_in_geminis_format(model):
    _step, parts = as_gemini_cli(model, [{"role": "user", "parts": [{"text": f"{STORY} Call with nothing."}]}])
    assert [part["functionCall"] for part in parts if "functionCall" in part] == [{"name": "read_file", "args": {}}]


def sent_to_ollama(path, body):
    with provider_requests() as seen:
        reply = call(path, body)
    assert reply.status == 200, reply.text
    (request,) = (one for one in seen if one["path"] == "/api/chat")
    return request["body"]


@pytest.mark.parametrize(("model", "is_able"), [("ollama-test", False), ("tagged-test", True)])
def test_ollama_is_asked_to_think_and_see_only_if_its_model_can(model, is_able):
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": PICTURE}}
    path, body = FORMATS["messages"](model, [{"type": "text", "text": STORY}, image], stream=True)
    sent = sent_to_ollama(path, body | {"thinking": {"type": "adaptive"}, "output_config": {"effort": "high"}})
    (message,) = sent["messages"]
    assert [bool(sent.get("think")), bool(message.get("images")), NO_IMAGE not in message["content"]] == [is_able] * 3


@pytest.mark.parametrize("model", ["ollama-test", "gemini-flash"])
def test_results_that_finish_out_of_order_reach_a_model_that_goes_by_order(model):
    words = ("first", "second")
    calls = [{"type": "tool_use", "id": word, "name": "Bash", "input": {"command": f"echo {word}-"}} for word in words]
    results = [{"type": "tool_result", "tool_use_id": word, "content": f"{word}-42"} for word in reversed(words)]
    path, body = FORMATS["messages"](model, STORY)
    body["messages"] += [{"role": "assistant", "content": calls}, {"role": "user", "content": results}]
    reply = call(
        path, body | {"tools": [{"name": name, "input_schema": schema("command")} for name in ("Bash", "Read")]}
    )
    assert (reply.status, "third" in reply.text) == (200, True), reply.text


@pytest.mark.parametrize("form", FORMATS)
def test_ollama_gets_the_context_and_refuses_what_does_not_fit(form):
    assert sent_to_ollama(*FORMATS[form]("ollama-test", STORY + " word" * 5000))["options"]["num_ctx"] == 65536
    for stream in (False, True):
        reply = call(*FORMATS[form]("ollama-test", STORY + " word" * 60000, stream))
        assert (reply.status, "prompt is too long" in reply.text) == (400, True), reply.text


def test_claude_codes_cache_marks_make_no_stored_cache_at_google():
    marked = [{"type": "text", "text": STORY + " word" * 10000, "cache_control": {"type": "ephemeral"}}]
    path, body = FORMATS["messages"]("gemini-flash", "hello")
    with provider_requests() as seen:
        assert call(path, body | {"system": marked}).status == 200
        assert call(path, body | {"system": marked, "model": "claude-sonnet"}).status == 200
    assert [("cache_control" in json.dumps(one), one.get("step")) for one in seen] == [(False, "end"), (True, "end")]
