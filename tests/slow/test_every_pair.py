"""Every real agent on every provider's format, through the real gate and proxy, against a strict stand-in."""

import json
import struct
import zlib

import pytest

from tests.support.deployment import ANSWER, keyless, running, site
from tests.support.proxy import provider_requests
from tests.support.vendors.story import END, GO_ON

AGENTS = {
    "claude-code": ["claude", "-p"],
    "codex": ["codex", "exec", "--skip-git-repo-check"],
    "gemini-cli": ["gemini", "-p"],
    # Without a title, it would first ask the model for one.
    "opencode": ["opencode", "run", "--title", "story"],
    "deno": ["deno-agent"],
}
MODELS = {
    "anthropic": "claude-sonnet",
    "openai": "gpt",
    "gemini": "gemini-flash",
    "ollama": "ollama-test",
    "thinker": "tagged-test",
    "compatible": "compatible-test",
}
PAIRS = [(agent, provider) for agent in AGENTS for provider in MODELS]
SANDBOXES = [
    {"name": f"{agent}-{provider}", "agent": agent, "models": MODELS[provider], "budget": "unlimited"}
    for agent, provider in PAIRS
]


@pytest.fixture(scope="module", autouse=True)
def sandboxes():
    site(*SANDBOXES)
    yield
    site(*({"name": sandbox["name"], "state": "absent", "discard": True} for sandbox in SANDBOXES))


def picture():
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    header, rows = struct.pack(">IIBBBBB", 32, 32, 8, 0, 0, 0, 0), zlib.compress((b"\0" + bytes(range(32))) * 32)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR" + header) + chunk(b"IDAT" + rows) + chunk(b"IEND")


def nearly_full(agent, provider):
    """So many tokens that the agent must compact, and few enough to fit the model."""
    tokens = {"anthropic": 190_000, "openai": 265_000, "gemini": 1_030_000, "compatible": 120_000}.get(provider, 60_000)
    # Codex takes no model to be larger than its own.
    return min(tokens, 265_000) if agent == "codex" else tokens


def ask(name, *command):
    result = keyless("run", name, "--", *command)
    return result.stdout if result.returncode == 0 else f"It exited with {result.returncode}: {result.stderr[-2000:]}"


def talk_to_gemini(name, *prompts):
    """Several prompts to one process, in the protocol that editors use."""
    heard = []

    def request(method, **params):
        print(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}), file=agent.stdin, flush=True)
        for message in map(json.loads, agent.stdout):
            heard.append(message)
            if "method" not in message:
                return message.get("result")
        pytest.fail(f"Gemini CLI ended after {heard[-5:]}")

    with running(name, "timeout", "280", "gemini", "--acp") as agent:
        request("initialize", protocolVersion=1)
        session = request("session/new", cwd="/workspace", mcpServers=[])["sessionId"]
        for text in prompts:
            request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": text}])
    return json.dumps(heard[-5:])


def steps_of(conversation, *arguments):
    with provider_requests() as seen:
        output = conversation(*arguments)
    assert [request["refused"] for request in seen if "refused" in request] == []
    assert END in output
    return [request["step"] for request in seen if "step" in request]


@pytest.mark.parametrize(("agent", "provider"), [pair for pair in PAIRS if pair[0] != "deno"])
def test_parallel_calls_an_image_and_a_compaction(agent, provider):
    name, prompt = f"{agent}-{provider}", f"[story {nearly_full(agent, provider)} /workspace/picture.png]"
    assert keyless("run", name, "--", "tee", "/workspace/picture.png", stdin=picture()).returncode == 0
    if agent == "gemini-cli":
        steps = steps_of(talk_to_gemini, name, prompt, GO_ON)
    else:
        steps = steps_of(ask, name, *AGENTS[agent], prompt)
    image, pause = "unseen" if provider == "ollama" else "seen", ["pause"] * (agent == "gemini-cli")
    assert list(dict.fromkeys(steps)) == ["parallel", "look", image, *pause, "summary", "resumed", "end"]


@pytest.mark.parametrize("provider", MODELS)
def test_the_deno_agent_which_has_no_tools_and_no_history_gets_its_answer(provider):
    assert steps_of(ask, f"deno-{provider}", *AGENTS["deno"], "[story 0 none]") == ["end"]


@pytest.mark.parametrize("model", ["flash", "pro", "flash-lite", "auto", "gemini-3.5-flash", "gemini-3.1-pro-preview"])
def test_the_names_that_gemini_cli_rewrites_lead_to_the_listed_model(model):
    with provider_requests() as seen:
        assert ANSWER in ask("gemini-cli-anthropic", "gemini", "--model", model, "-p", "hello")
    assert {request["body"]["model"] for request in seen} == {"claude-sonnet-4-6"}
