"""The limit on a model call's size, as a sandbox meets it."""

import subprocess
import threading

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
    assert expected in posted(megabytes, options)


def test_a_large_call_outlasts_a_proxy_that_is_busy():
    def signal_the_proxy(name):
        subprocess.run(["pkill", f"-{name}", "-u", "keyless-proxy", "-f", "serve.py"], check=True)

    signal_the_proxy("STOP")
    threading.Timer(3, signal_the_proxy, ["CONT"]).start()
    assert "The stand-in model answers." in posted(12)


def posted(megabytes, options=""):
    url = next(word for word in chat_request() if word.startswith("http"))
    body = '{"model": "claude-test", "messages": [{"role": "user", "content": "hello"}]}'
    pad = f"""{{ printf %s "$1"; head -c {megabytes}000000 /dev/zero | tr '\\0' ' '; }}"""
    post = f"curl -s -w ' %{{http_code}}' -H Content-Type:application/json {options} --data-binary @- $2"
    return inside("reader", f"{pad} | {post}", body, url)
