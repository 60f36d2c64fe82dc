"""Many calls at once on one key, to the billing provider, and what came of them."""

import contextlib
import http.client
import json
import select
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from tests.support.billing_provider import IMAGE
from tests.support.proxy import call, eventually, spend, virtual_key

FORMATS = ("chat", "messages", "responses", "gemini")
PROVIDERS = ("anthropic", "openai", "gemini", "compatible")
PLACES = ("messages", "system", "tools", "images", "answer")
MANNERS = ("whole", "streamed", "left unanswered", "stream left unanswered", "stream left midway")


def request(form, model, prompt, place="messages", stream=False, longest=100):
    """A call of about $0.10, most of which is in `place`."""
    bulk = "word " * 8000
    system, description = (bulk if place == each else "Be brief." for each in ("system", "tools"))
    prompt += {"messages": bulk, "answer": "[write 5000]"}.get(place, "")
    longest = max(longest, 1000) if place == "answer" else longest
    images, url = 6 * (place == "images"), f"data:image/png;base64,{IMAGE}"
    tool = {"name": "look", "description": description}
    schema = {"type": "object", "properties": {"at": {"type": "string"}}}
    if form == "gemini":
        parts = [{"text": prompt}, *[{"inlineData": {"mimeType": "image/png", "data": IMAGE}}] * images]
        return f"/v1beta/models/{model}:{'streamGenerateContent?alt=sse' if stream else 'generateContent'}", {
            "systemInstruction": {"parts": [{"text": system}]},
            "contents": [{"role": "user", "parts": parts}],
            "tools": [{"functionDeclarations": [{**tool, "parametersJsonSchema": schema}]}],
            "generationConfig": {"maxOutputTokens": longest},
        }
    common = {"model": model, "stream": stream}
    if form == "responses":
        parts = [{"type": "input_text", "text": prompt}, *[{"type": "input_image", "image_url": url}] * images]
        return "/v1/responses", common | {
            "instructions": system,
            "input": [{"role": "user", "content": parts}],
            "tools": [{"type": "function", **tool, "parameters": schema}],
            "max_output_tokens": longest,
        }
    text = {"type": "text", "text": prompt}
    if form == "messages":
        image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": IMAGE}}
        return "/v1/messages", common | {
            "system": system,
            "messages": [{"role": "user", "content": [text, *[image] * images]}],
            "tools": [{**tool, "input_schema": schema}],
            "max_tokens": longest,
        }
    parts = [text, *[{"type": "image_url", "image_url": {"url": url}}] * images]
    return "/v1/chat/completions", common | {
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": parts}],
        "tools": [{"type": "function", "function": {**tool, "parameters": schema}}],
        "max_tokens": longest,
    }


def send(path, body, key, port=4000, header="authorization"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=300)
    login = f"Bearer {key}" if header == "authorization" else key
    connection.request("POST", path, json.dumps(body), {header: login, "content-type": "application/json"})
    return connection


def answer(connection):
    with contextlib.closing(connection):
        response = connection.getresponse()
        return SimpleNamespace(status=response.status, headers=response.headers, text=response.read().decode())


@dataclass(frozen=True)
class Trial:
    form: str
    provider: str
    place: str = "messages"
    manner: str = "whole"
    budget: float = 0.5
    longest: int = 100
    calls: int = 30
    ports: tuple = (4000,)

    def __str__(self):
        return f"{self.form} to {self.provider}, {self.place}, {self.manner}"

    def run(self, provider):
        account = uuid.uuid4().hex
        bills = provider.bills[account]
        is_left = "left" in self.manner

        def one(number):
            # A call that is left unanswered must have reached the provider first, or it would prove nothing.
            mark = f"{account}-{number}"
            prompt = f"[account {account}] [pause 0.3] " + (f"[after {mark}] " if "unanswered" in self.manner else "")
            stream = "stream" in self.manner
            path, body = request(self.form, f"billed-{self.provider}", prompt, self.place, stream, self.longest)
            connection = send(path, body, key, self.ports[number % len(self.ports)])
            if not is_left:
                return _status(answer(connection))
            status, is_held = 200, "unanswered" in self.manner
            with contextlib.closing(connection):
                if not is_held or _is_answered_before(connection, provider.arrival(mark)):
                    with connection.getresponse() as response:
                        status = _status(response)
            # In some formats the proxy begins its answer before it has asked the provider.
            if is_held and status == 200:
                assert provider.arrival(mark).wait(60)
                time.sleep(0.2)
                provider.release(mark)
            return status

        with virtual_key(max_budget=self.budget) as key, ThreadPoolExecutor(self.calls) as pool:
            statuses = list(pool.map(one, range(self.calls)))
            eventually(lambda: spend(key) >= sum(bills) * 0.999)
            return Outcome(self.budget, statuses, bills, spend(key))


def check_a_cap(provider, ports, cap=0.5, calls=20):
    """Calls at once with a meter's header, as the gate sends those of a task with a budget."""
    meter = uuid.uuid4().hex

    def one(number):
        path, body = request(FORMATS[number % len(FORMATS)], "billed-openai", f"[account {meter}] [pause 0.3]")
        return answer(send(path, body, f"{meter} {cap} {key}", ports[number % len(ports)], "x-keyless-meter")).status

    with virtual_key(max_budget=100 * cap) as key, ThreadPoolExecutor(calls) as pool:
        statuses = list(pool.map(one, range(calls)))
        Outcome(cap, statuses, provider.bills[meter], call("/keyless/meter", key=meter).json["cost"]).check()


def _status(reply):
    assert reply.status != 422 or reply.headers["x-keyless-refusal"] == "budget_spent"
    return reply.status


def _is_answered_before(connection, event):
    while not event.is_set():
        if select.select([connection.sock], [], [], 0.05)[0]:
            return True
    return False


@dataclass(frozen=True)
class Outcome:
    budget: float
    statuses: list
    bills: list
    recorded: float

    def check(self):
        bill = sum(self.bills)
        assert bill - max(self.bills) < self.budget, f"${bill:.2f} passes the budget by more than one call."
        assert self.recorded == pytest.approx(bill, rel=0.01)
        assert self.statuses.count(200) == len(self.bills)
        assert set(self.statuses) <= ({200, 422} if bill >= self.budget else {200})
