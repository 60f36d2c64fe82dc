"""The limit on a model call's size, as a sandbox meets it."""

import pytest

from tests.support.deployment import chat_request, inside

CHUNKED = "-H Transfer-Encoding:chunked"


@pytest.mark.parametrize(
    ("megabytes", "options", "expected"),
    [
        (49, "", "The stand-in model answers."),
        (100, "", "keyless gate: a model call must be smaller than 50 MB.\n 413"),
        (100, CHUNKED, '"code": 413}} 413'),
    ],
)
def test_the_size_of_a_model_call(megabytes, options, expected):
    url = next(word for word in chat_request() if word.startswith("http"))
    body = '{"model": "claude-test", "messages": [{"role": "user", "content": "hello"}]}'
    pad = f"""{{ printf %s "$1"; head -c {megabytes}000000 /dev/zero | tr '\\0' ' '; }}"""
    post = f"curl -s -w ' %{{http_code}}' -H Content-Type:application/json {options} --data-binary @- $2"
    assert expected in inside("reader", f"{pad} | {post}", body, url)
