"""The worked examples apply, touch no more files than they say, and work."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.manual.pages import CHECKOUT, blocks

FIELD, VERB, AGENT = blocks("../CONTRIBUTING.md", "diff")
SET_UP = """
from plugins.module_utils._backends.srt.view import PLACES
from plugins.module_utils._sandbox.agent_setup import prepare
from plugins.plugin_utils._declaration.host import read_host

def declared(**fields):
    return read_host("laptop", ("srt",), [], lambda _host: {"sandboxes": [{"name": "alpha", **fields}]})

def set_up(**fields):
    return prepare(declared(**fields).host.sandboxes[0], PLACES)
"""


@pytest.fixture
def after(tmp_path):
    def output(patch, program):
        for part in ("plugins", "catalog"):
            shutil.copytree(CHECKOUT / part, tmp_path / part)
        # A contributor who is trying the example has applied it already.
        subprocess.run(["git", "apply", "-R"], input=patch, text=True, cwd=tmp_path, capture_output=True, check=False)
        subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)
        return subprocess.check_output([sys.executable, "-c", SET_UP + program], text=True, cwd=tmp_path)

    return output


def test_how_many_files_each_takes():
    assert [len(re.findall(r"^\+\+\+ ", patch, re.MULTILINE)) for patch in (FIELD, VERB, AGENT)] == [3, 2, 1]


def test_the_field(after):
    program = 'print(set_up(timezone="Europe/Oslo").env["TZ"], set_up().env["TZ"], *declared(timezone="a b").problems)'
    assert after(FIELD, program).startswith("Europe/Oslo UTC sandbox 'alpha', timezone: 'a b' is not a time zone")


def test_the_verb(after):
    program = """
from plugins.module_utils._cli import completion, grammar
from plugins.module_utils._gate import wanted
host = declared(egress="git.example.org:22").host
wanted.load = lambda: wanted.Wanted(host.sandboxes, None, host.gate)
completion.complete(["ho"])
verb, options = grammar.parse(["hosts", "alpha"])
verb.handler(options)
"""
    assert after(VERB, program) == "hosts\ngit.example.org:22\n"


def test_the_agent(after):
    program = 'files = set_up(agent="ask", models="mistral").files; print(files["bin/ask"], files["ask.sh"])'
    script = after(AGENT, program)
    assert "exec /bin/sh /run/keyless/config/ask.sh" in script
    assert '{model: "mistral"' in script
    assert "http://127.0.0.1:1080/v1/chat/completions" in script
