"""The real agents on a real Ollama, from conda-forge, with a very small real model that can neither think nor see."""

import json
import os
import subprocess
import urllib.request

import pytest
import yaml
from ansible_collections.keyless.sandbox.plugins.module_utils._systems import runtimes

from tests.slow.test_every_pair import AGENTS
from tests.support.deployment import INVENTORY, eventually, keyless, playbook
from tests.support.proxy import FORMATS, call

OLLAMA = "ollama ==0.24.0 cpu*"
WEIGHTS = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "model.safetensors")
URL = "http://127.0.0.1:11500"
# The template names the tools, so that Ollama takes them. An agent's prompt would take this model minutes, and not fit,
# so a short one is put in its place.
FOR_AGENTS = '''FROM plain
PARAMETER top_k 1
PARAMETER stop "."
TEMPLATE """{{ if .Tools }}{{ end }}{{ range .Messages }}{{ end }}<|im_start|>user
What is the capital of France?<|im_end|>
<|im_start|>assistant
"""
'''
MODELS = [
    {"name": "brief", "provider": "ollama", "api_base": URL},
    {"name": "narrow", "model": "plain", "provider": "ollama", "api_base": URL, "context": 1024},
]
SANDBOXES = [{"name": f"real-{agent}", "agent": agent, "models": "brief"} for agent in AGENTS]


def deploy(**variables):
    playbook("-i", INVENTORY, "site.yml", "--skip-tags", "verify", variables=variables)


def download(directory):
    for name in FILES:
        try:
            urllib.request.urlretrieve(f"https://huggingface.co/{WEIGHTS}/resolve/main/{name}", directory / name)
        except OSError as error:
            pytest.skip(f"It needs {WEIGHTS} from Hugging Face: {error}")


@pytest.fixture(scope="module", autouse=True)
def ollama(tmp_path_factory):
    top, weights = tmp_path_factory.mktemp("ollama"), tmp_path_factory.mktemp("weights")
    download(weights)
    runtimes.unpack_conda(top / "program", [OLLAMA])
    program = top / "program/bin/ollama"
    options = {"env": {**os.environ, "HOME": str(top), "OLLAMA_HOST": URL, "OLLAMA_NO_CLOUD": "1"}, "cwd": weights}
    usual = yaml.safe_load((INVENTORY / "group_vars/proxy_hosts.yml").read_text())["keyless_proxy_models"]
    with subprocess.Popen([program, "serve"], **options) as server:
        try:
            eventually(lambda: subprocess.call([program, "list"], **options) == 0)
            for name, text in {"plain": "FROM .", "brief": FOR_AGENTS}.items():
                (weights / "Modelfile").write_text(text)
                subprocess.run([program, "create", name], check=True, **options)
            deploy(keyless_proxy_models=usual + MODELS, extra_sandboxes=SANDBOXES)
            yield
        finally:
            server.terminate()
    deploy(extra_sandboxes=[{"name": each["name"], "state": "absent", "discard": True} for each in SANDBOXES])


def loaded_context(model):
    with urllib.request.urlopen(f"{URL}/api/ps") as reply:
        return next(each["context_length"] for each in json.load(reply)["models"] if each["name"] == f"{model}:latest")


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_gets_its_answer(agent):
    result = keyless("run", f"real-{agent}", "--", *AGENTS[agent], "What is the capital of France?")
    assert (result.returncode, "Paris" in result.stdout) == (0, True), result.stdout + result.stderr
    # The default is more than this model was trained for, so Ollama gives it all that it takes, and not 4,096.
    assert loaded_context("brief") == 8192


@pytest.mark.parametrize("form", FORMATS)
def test_a_prompt_beyond_the_context_is_refused_and_not_cut(form):
    reply = call(*FORMATS[form]("narrow", "word " * 1500))
    assert (reply.status, "prompt is too long" in reply.text) == (400, True), reply.text
    assert loaded_context("plain") == 1024


def test_a_prompt_within_the_context_is_answered():
    path, body = FORMATS["chat"]("narrow", "word " * 50)
    assert call(path, body | {"max_tokens": 2}).json["usage"]["prompt_tokens"] > 50
