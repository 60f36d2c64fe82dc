"""What a Python snippet means, in pyodide and capsicum alike. The guest runs here with no confinement."""

import json
import subprocess
import sys

import pytest
from ansible_collections.keyless.sandbox.plugins.module_utils._eval import guest

from tests.support.deployment import CHECKOUT
from tests.support.snippets import USES_THE_LIBRARY

DRIVER = "import runpy, sys; g = runpy.run_path(sys.argv[1]); g['preload'](); print(g['reply_to'](sys.stdin.read()))"


def reply(source):
    command = [sys.executable, "-I", "-S", "-c", DRIVER, guest.__file__]
    return json.loads(subprocess.check_output(command, input=source, text=True))


@pytest.mark.parametrize(
    ("source", "result"),
    [
        ("", None),
        ("x = 1", None),
        ("def f(): return x\nx = 6\n{'a': (f() * 7, 'é')}", {"a": [42, "é"]}),
        ("def f(a: int): pass\n[__name__, f.__annotations__['a'] is int]", ["__main__", True]),
        (USES_THE_LIBRARY, True),
    ],
)
def test_the_last_expression_is_the_result(source, result):
    assert reply(source) == {"result": result}


@pytest.mark.parametrize(
    ("source", "error"),
    [
        ("def f():\n  raise KeyError('k')\nf()", "KeyError: 'k' (line 2)"),
        ("\nreturn 1", "SyntaxError: 'return' outside function (<snippet>, line 2)"),
        ("raise SystemExit(3)", "SystemExit: 3"),
        ("{1}", "The result is not JSON"),
        ("float('nan')", "The result is not JSON"),
        ("import sqlite3", "capsicum cannot load 'sqlite3'. It has: array,"),
    ],
)
def test_a_failure_names_its_cause(source, error):
    assert error in reply(source)["error"]


def test_the_manual_lists_the_modules():
    assert " ".join(guest.PRELOADED) in " ".join((CHECKOUT / "docs/guides/eval.md").read_text().split())
