import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from roles.keyless_proxy.files.litellm import keyless_guard as guard

URL = "https://example.org/a.png"
INLINE = "data:image/png;base64,iVBORw0KGgo="
SCHEMA = {"type": "object", "properties": {"url": {"type": "string", "default": URL}, "api_key": {}}, "$schema": URL}


def needs(body):
    return {feature for feature, _ in guard.body_needs(body)}


def said(*parts):
    return {"messages": [{"role": "user", "content": list(parts)}]}


def parts(*items):
    return {"contents": [{"role": "user", "parts": list(items)}]}


def tools(*items):
    return {"tools": list(items)}


REMOTE_IMAGE = {"type": "image", "source": {"type": "url", "url": URL}}
REFUSED = {
    "remote_media": [
        said({"type": "image_url", "image_url": URL}),
        said({"type": "image_url", "image_url": {"url": URL}}),
        said({"type": "image_url", "image_url": {"url": "//example.org/a.png"}}),
        said({"type": "image_url", "image_url": {"url": "/etc/passwd"}}),
        said({"type": "image_url", "image_url": {"url": f"{INLINE} {URL}"}}),
        said({"type": "image_url", "image_url": {"url": f"data:{URL};base64,AAAA"}}),
        said({"type": "video_url", "video_url": {"url": URL}}),
        said({"type": "file", "file": {"file_id": "file-123"}}),
        said({"type": "file", "file": {"file_data": URL}}),
        said({"type": "input_audio", "input_audio": {"data": URL}}),
        said({"type": "not_invented_yet", "where": URL}),
        said({"type": "text", "text": "x", "image_url": URL}),
        said(REMOTE_IMAGE),
        said({"type": "image", "source": {"type": "base64", "data": URL}}),
        said({"type": "image", "source": {"type": "text", "data": URL}}),
        said({"type": "document", "source": {"type": "file", "file_id": "file_1"}}),
        said({"type": "document", "source": {"type": "text", "data": "x", "url": URL}}),
        said({"type": "document", "source": {"type": "content", "content": [REMOTE_IMAGE]}}),
        said({"type": "tool_result", "content": [REMOTE_IMAGE]}),
        said({"type": "container_upload", "file_id": "file_1"}),
        {"system": [REMOTE_IMAGE]},
        {"messages": [{"role": "user", "content": "x", "images": [URL]}]},
        {"input": [{"role": "user", "content": [{"type": "input_file", "file_url": URL}]}]},
        {"input": [{"type": "function_call_output", "output": [{"type": "input_image", "image_url": URL}]}]},
        {"input": [{"type": "computer_call_output", "output": {"type": "computer_screenshot", "image_url": URL}}]},
        parts({"fileData": {"fileUri": "gs://bucket/a"}}),
        parts({"file_data": {"file_uri": "files/abc"}}),
        parts({"functionResponse": {"response": {}, "parts": [{"fileData": {"fileUri": URL}}]}}),
        {"systemInstruction": {"parts": [{"fileData": {"fileUri": URL}}]}},
        {"generateContentRequest": parts({"fileData": {"fileUri": URL}})},
        {"cachedContent": "cachedContents/1"},
        {"conversation": "conv_1"},
        {"previous_response_id": "resp_1"},
        *(
            {"input": [item], "store": store}
            for store in (True, False)
            for item in [
                {"type": "item_reference", "id": "msg_1"},
                {"type": "item_reference", "id": "msg_1", "content": "x"},
                {"id": "msg_1"},
                {"type": None, "id": "msg_1"},
                {"type": "image_generation_call", "id": "ig_1", "result": None},
            ]
        ),
        {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}]},
        {"messages": [{"role": "assistant", "audio": {"id": "audio_1"}}]},
    ],
    "web_tools": [
        {"web_search_options": {}},
        {"search_parameters": {"mode": "on"}},
        {"plugins": [{"id": "web"}]},
        {"container": "container_1"},
        {"prompt": {"id": "pmpt_1"}},
        *(
            tools({"type": kind, "name": "x"})
            for kind in [
                "web_search",
                "web_search_preview",
                "web_fetch_20250910",
                "code_execution_20250825",
                "code_interpreter",
                "file_search",
                "image_generation",
                "bash_code_execution",
                "not_invented_yet",
            ]
        ),
        tools({"type": "shell", "environment": {"type": "container_auto"}}),
        tools({"type": "shell"}),
        tools({"name": "web_search", "input_schema": SCHEMA}),
        tools({"type": "namespace", "name": "n", "tools": [{"type": "web_search"}]}),
        tools({"urlContext": {}}),
        tools({"functionDeclarations": [], "google_search": {}}),
        tools({"type": "function", "googleSearch": {}}),
        tools("web_search"),
        {"tools": {"codeExecution": {}}},
        {"functions": [{"googleSearch": {}}]},
        {"config": tools({"googleSearch": {}})},
        {"input": [{"type": "tool_search_output", "tools": [{"type": "web_search"}]}]},
        said({"type": "server_tool_use", "name": "web_fetch", "input": {"url": URL}}),
    ],
    "mcp_servers": [
        {"mcp_servers": [{"url": URL}]},
        tools({"type": "mcp", "server_url": URL}),
        tools({"type": "mcp_toolset", "mcp_server_name": "x"}),
        tools({"mcpServers": [{"name": "x"}]}),
        {"input": [{"type": "mcp_approval_response", "approve": True}]},
    ],
    "client_credentials": [
        *(
            {name: "x"}
            for name in [
                "api_key",
                "api_base",
                "extra_headers",
                "headers",
                "extra_query",
                "success_callback",
                "litellm_metadata",
                "metadata",
            ]
        ),
        {"extra_body": {"temperature": 1}},
        {"fallbacks": ["other"]},
        {"metadata": {"keyless_allow": list(guard.FEATURES)}},
    ],
    "unknown": [
        *({name: "x"} for name in ["custom_llm_provider", "langfuse_host", "no-log", "background", "_model", "new"]),
        {"generationConfig": {"httpOptions": {"timeout": 1}}},
    ],
}
ALLOWED = [
    {"safeguards": [{"type": "dangerous_tool_use", "classifier_context": {"git_state": {"remote": URL}}}]},
    {"input": [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"}]},
    {"input": [{"type": "reasoning", "id": "rs_1", "summary": []}], "store": False, "previous_response_id": None},
    {"input": [{"id": "msg_1", "role": "assistant", "content": []}, {"type": "message", "id": "m", "content": "x"}]},
    {"input": [{"type": "function_call", "id": "fc_1", "call_id": "c", "name": "n", "arguments": "{}"}]},
    {"model": "m", "stream": True, "metadata": {"user_id": "u"}, "mcp_servers": [], "api_key": None, "tools": None},
    {"messages": [{"role": "user", "content": URL}], "system": URL},
    {"input": URL, "instructions": URL, "text": {"format": {"schema": SCHEMA}}, "client_metadata": {"a": "b"}},
    said({"type": "text", "text": URL, "citations": [{"url": URL}]}, {"type": "thinking", "thinking": URL}),
    said({"type": "image_url", "image_url": {"url": INLINE, "detail": "low"}}),
    said({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "iVBO//w="}}),
    said({"type": "document", "title": URL, "source": {"type": "text", "media_type": "text/plain", "data": URL}}),
    said({"type": "file", "file": {"filename": "a.pdf", "file_data": "JVBERi0="}}),
    said({"type": "tool_use", "name": "mcp__fetch", "input": {"url": URL, "tools": [1], "type": "mcp_x"}}),
    said({"type": "tool_result", "content": URL}, {"type": "search_result", "source": URL}),
    {"messages": [{"role": "assistant", "tool_calls": [{"type": "function", "function": {"arguments": URL}}]}]},
    {"input": [{"type": "custom_tool_call", "input": URL}, {"type": "function_call_output", "output": URL}]},
    {"input": [{"type": "local_shell_call", "action": {"command": ["curl", URL]}}]},
    parts({"text": URL}, {"inlineData": {"mimeType": "image/png", "data": "iVBO"}}),
    parts({"functionCall": {"args": {"url": URL}}}, {"functionResponse": {"response": {"fileUri": URL}}}),
    {"generationConfig": {"topK": 4, "thinkingConfig": {}, "responseJsonSchema": SCHEMA}},
    tools({"name": "WebFetch", "input_schema": SCHEMA}, {"type": "bash_20250124", "name": "bash"}),
    tools({"type": "function", "function": {"name": "web_search", "parameters": SCHEMA}}),
    tools({"type": "function", "name": "web_search", "parameters": SCHEMA}),
    tools({"type": "namespace", "name": "n", "tools": [{"type": "custom", "name": "patch", "format": {}}]}),
    tools({"type": "shell", "environment": {"type": "local"}}, {"type": "tool_search", "execution": "client"}),
    tools({"functionDeclarations": [{"name": "web_fetch", "parametersJsonSchema": SCHEMA}]}),
]


@pytest.mark.parametrize(("feature", "body"), [(name, body) for name, bodies in REFUSED.items() for body in bodies])
def test_a_body_needs_its_feature_and_no_other(feature, body):
    assert needs(body) == {feature}


@pytest.mark.parametrize("body", ALLOWED)
def test_what_stays_with_the_client_needs_nothing(body):
    assert list(guard.body_needs(body)) == []


@pytest.mark.parametrize("wrap", [lambda body: {"extra_body": body}, lambda body: {"fallbacks": [body]}])
def test_a_request_inside_another_is_read_too(wrap):
    assert needs(wrap(tools({"type": "web_search"}))) == {"client_credentials", "web_tools"}


def test_models_that_search_need_web_tools():
    searching = ["openai/gpt-4o-search-preview", "x/y:online", "o3-deep-research", "perplexity/sonar-pro"]
    assert len(list(guard.model_needs(searching))) == len(searching)
    assert list(guard.model_needs(["claude-sonnet", "ollama_chat/research-helper:7b"])) == []


def test_every_model_that_a_request_can_reach_is_found():
    body = {"model": "a, b", "fallbacks": ["c", {"model": "d"}], "context_window_fallbacks": [{"a": ["e"]}]}
    assert guard.requested_models(body, "f", None) == set("abcdef")


@pytest.mark.parametrize("metadata", [None, {}, {"keyless_allow": "no web_tools"}, {"keyless_allow": [["web_tools"]]}])
def test_odd_metadata_allows_nothing(metadata):
    assert guard.allowed_features(metadata) == set()


def test_the_refusal_names_the_place_and_the_remedy_but_no_value():
    found = list(guard.body_needs({"api_key": "secret", "web_search_options": {}, "\x1b[2J": 1}))
    assert guard.refusal(found, {"web_tools"}) == (
        "The keyless guard refused this request: api_key needs client_credentials. "
        "To allow it, add client_credentials to the sandbox's provider_features."
    )
    assert "\x1b" not in guard.refusal(found[2:], set())
    assert guard.refusal(found, {"web_tools", "client_credentials"}) is None


def test_an_unknown_field_is_refused_without_advice_to_open_the_widest_feature():
    found = list(guard.body_needs({"new": 1, "web_search_options": {}}))
    assert "add web_tools to" in guard.refusal(found, set())
    assert guard.refusal(found, {"web_tools"}) == (
        "The keyless guard refused this request: it does not know the field new. "
        "Have the agent leave it out, or upgrade keyless.sandbox."
    )
    assert guard.refusal(found, {"web_tools", "client_credentials"}) is None


def test_headers():
    assert (
        list(guard.header_needs([("Authorization", "Bearer k"), ("x-litellm-api-key", "k"), ("x-api-key", "p")])) == []
    )
    assert list(guard.header_needs([("Authorization", "Bearer own"), ("x-litellm-api-key", "k")]))
    assert list(guard.header_needs([("x-api-key", "sk-ant-oat01-x")]))


NAMES = st.sampled_from(
    ["type", "tools", "messages", "content", "source", "url", "metadata", "config", "extra_body", "fallbacks", "model"]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=3),
)


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(st.dictionaries(NAMES, JSON))
def test_any_json_is_judged_and_nothing_beside_a_web_tool_hides_it(body):
    assert "web_tools" in needs({**body, "tools": [body, {"type": "web_search"}]})
    assert all(isinstance(name, str) for name in guard.requested_models(body))
