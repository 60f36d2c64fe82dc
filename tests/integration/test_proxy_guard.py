"""The guard inside the real LiteLLM. tests/unit/proxy/test_guard.py holds the many spellings."""

import json
import socket

import pytest

from tests.support.proxy import call, chat, gemini, messages, provider_requests, responses, virtual_key

pytestmark = pytest.mark.proxy_only

FEATURES = ["client_credentials", "remote_media", "mcp_servers", "web_tools"]
URL = "http://127.0.0.1:9100/elsewhere"
MODELS = {chat: "gpt-test", messages: "claude-test", responses: "gpt-test", gemini: "gemini-test"}
ROUTES = {
    "/v1/chat/completions": chat,
    "/v1/messages": messages,
    "/v1/messages/count_tokens": messages,
    "/v1/responses": responses,
    "/v1/responses/compact": responses,
    "/v1beta/models/gemini-test:generateContent": gemini,
    "/v1beta/models/gemini-test:streamGenerateContent?alt=sse": gemini,
    "/v1beta/models/gemini-test:countTokens": gemini,
}
REMOTE_PART = {
    chat: {"type": "image_url", "image_url": {"url": URL}},
    messages: {"type": "image", "source": {"type": "url", "url": URL}},
    responses: {"type": "input_image", "image_url": URL},
    gemini: {"fileData": {"mimeType": "image/png", "fileUri": URL}},
}
WEB_SEARCH = {
    chat: {"web_search_options": {}},
    messages: {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
    responses: {"tools": [{"type": "web_search"}]},
    gemini: {"tools": [{"googleSearch": {}}]},
}


def body_that_uses(feature, form):
    if feature == "remote_media":
        return form(MODELS[form], [REMOTE_PART[form]])[1]
    fields = {
        "client_credentials": {"api_key": "the-clients-own"},
        "mcp_servers": {"mcp_servers": [{"type": "url", "name": "tools", "url": URL}]},
        "web_tools": WEB_SEARCH[form],
    }
    return {**form(MODELS[form], "hello")[1], **fields[feature]}


def key_that_allows(*features):
    return virtual_key(metadata={"keyless_allow": features})


def assert_refused(reply, feature):
    assert reply.status == 403, reply.text
    assert f"add {feature} to the sandbox's provider_features" in reply.text


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("feature", FEATURES)
def test_a_feature_is_refused_unless_the_key_lists_it(route, feature):
    body = body_that_uses(feature, ROUTES[route])
    with key_that_allows(*set(FEATURES) - {feature}) as key, provider_requests() as seen:
        assert_refused(call(route, body, key), feature)
    assert seen == []
    with key_that_allows(feature) as key, provider_requests() as seen:
        reply = call(route, body, key)
    assert reply.status == 200, reply.text
    assert seen


@pytest.mark.parametrize("route", ROUTES)
def test_a_url_in_text_passes(route):
    with virtual_key() as key:
        reply = call(route, ROUTES[route](MODELS[ROUTES[route]], f"What is at {URL}?")[1], key)
    assert reply.status == 200, reply.text


def test_a_stored_item_is_remote_media():
    body = {"model": "gpt-test", "input": [{"type": "item_reference", "id": "msg_1"}]}
    with virtual_key() as key:
        assert_refused(call("/v1/responses", body, key), "remote_media")
    with key_that_allows("remote_media") as key, provider_requests() as seen:
        assert call("/v1/responses", body, key).status == 200
    assert seen[0]["body"]["input"] == body["input"]


def test_a_body_cannot_grant_itself_a_feature():
    claim = {"keyless_allow": FEATURES}
    body = {**body_that_uses("web_tools", chat), "metadata": {**claim, "user_api_key_metadata": claim}}
    with key_that_allows("client_credentials") as key:
        assert_refused(call("/v1/chat/completions", body, key), "web_tools")


@pytest.mark.parametrize(
    "content_type", ["text/plain", "application/octet-stream", "application/x-www-form-urlencoded"]
)
def test_another_content_type_does_not_hide_the_body(content_type):
    for route, form in ROUTES.items():
        with virtual_key() as key, provider_requests() as seen:
            reply = call(route, body_that_uses("web_tools", form), key, {"content-type": content_type})
        assert (reply.status >= 400, seen) == (True, []), route


def test_a_subscription_token_beside_the_key_is_a_client_credential():
    with virtual_key() as key:
        headers = {"x-litellm-api-key": key}
        assert_refused(call(*messages("claude-test", "hello"), "sk-ant-oat01-own", headers), "client_credentials")
        assert call(*messages("claude-test", "hello"), key, headers).status == 200


def test_a_withdrawn_feature_is_refused_at_once():
    request = "/v1/messages", body_that_uses("web_tools", messages)
    with key_that_allows("web_tools") as key:
        assert call(*request, key).status == 200
        call("/key/update", {"key": key, "metadata": {"keyless_allow": []}})
        assert_refused(call(*request, key), "web_tools")


def test_a_refusal_uses_up_no_budget():
    with virtual_key(max_budget=0.03) as key:
        for _ in range(6):
            assert_refused(call("/v1/messages", body_that_uses("web_tools", messages), key), "web_tools")
        assert call(*messages("claude-test", "hello"), key).status == 200


@pytest.mark.parametrize(("features", "status"), [(FEATURES[1:], b"403"), (FEATURES, b"101")])
def test_a_websocket_needs_every_feature(features, status):
    with key_that_allows(*features) as key, socket.create_connection(("127.0.0.1", 4000), 30) as connection:
        connection.sendall(
            f"GET /v1/responses HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {key}\r\nConnection: Upgrade\r\n"
            f"Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\nSec-WebSocket-Key: {'A' * 22}==\r\n\r\n".encode()
        )
        assert connection.recv(200).split()[1] == status


def test_the_guard_reports_to_the_master_key_alone():
    assert call("/keyless/guard").json == {
        "guard": 3,
        "hooks": ["keyless_budget", "keyless_http"],
        "unpriced_models": ["unpriced-test"],
    }
    assert call("/keyless/guard", key="sk-not-a-key-of-this-proxy").status == 401
    with virtual_key() as key:
        assert call("/keyless/guard", key=key).status in (401, 403)


@pytest.mark.parametrize("form", [chat, messages, responses, gemini])
def test_a_budgeted_key_cannot_call_a_paid_model_with_no_price(form):
    with virtual_key(max_budget=5) as key, provider_requests() as seen:
        reply = call(*form("unpriced-test", "hello"), key)
    assert (reply.status, seen) == (403, [])
    assert "unpriced-test has no known price" in json.dumps(reply.json)
    with virtual_key(max_budget=5) as key:
        assert call(*form("ollama-test", "hello"), key).status == 200
    with virtual_key() as key:
        assert call(*form("unpriced-test", "hello"), key).status == 200
