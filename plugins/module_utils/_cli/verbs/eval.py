"""`keyless eval`: run an untrusted snippet from stdin, and print its outcome as JSON."""

import argparse
import contextlib
import json
import sys

from ..._base import display
from ..._base.errors import KeylessError
from ..._base.sizes import parse_size
from ..._eval import engines, supervisor
from ..._eval.request import ENGINES, VARIABLE, Limits
from ..verb import Argument, Verb, argument

_NOTES = f"""\
It reads the snippet on stdin, and prints one line of JSON:
{{"ok": true, "result": ...}} or {{"ok": false, "error": ...}}. What it printed is under "output".

engines:
  deno      JavaScript: the body of an async function, whose return value is the result
  pyodide   Python, whose last expression is the result
  capsicum  the same in the host's own Python, on FreeBSD

site.yml installs deno and pyodide where {VARIABLE} lists them.
It ends with 0 if "ok" is true, 1 if it is false, and 125, with no JSON, if the engine did not start.
"""
_DAY = 86400
_USUAL = Limits()


def evaluate(options: argparse.Namespace) -> int:
    limits = Limits(options.timeout, options.memory, options.max_input, options.max_output)
    engine = engines.prepare(options.engine, limits)
    source = sys.stdin.buffer.read(limits.max_input + 1) if sys.stdin else b""
    outcome = supervisor.evaluate(engine, source, limits)
    # ASCII only, so that no escape sequence of the snippet's reaches a terminal.
    sys.stdout.write(json.dumps(outcome, ensure_ascii=True) + "\n")
    sys.stdout.flush()
    return 0 if outcome["ok"] else 1


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= _DAY:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a number of seconds above 0 and up to {_DAY}.")


def _size(text: str) -> int:
    with contextlib.suppress(KeylessError):
        if text.strip()[-1:].isalpha() and 1 << 10 <= parse_size(text, "size") <= 64 << 30:
            return parse_size(text, "size")
    raise argparse.ArgumentTypeError(f"{text!r} is not a size from 1K to 64G. Write a number and K, M or G.")


def _size_option(name: str, default: int, what: str) -> Argument:
    return argument(
        name, type=_size, default=default, metavar="SIZE", help=f"{what} (default: {display.size(default)})"
    )


_FROM_THE_START = f"from when the engine has started (default: {_USUAL.timeout})"
VERB = Verb(
    evaluate,
    "run an untrusted snippet with no files, network or environment",
    [
        argument("--engine", required=True, choices=ENGINES),
        argument("--timeout", type=_seconds, default=_USUAL.timeout, metavar="SECONDS", help=_FROM_THE_START),
        _size_option("--memory", _USUAL.memory, "the engine's own included"),
        _size_option("--max-input", _USUAL.max_input, "of the snippet"),
        _size_option("--max-output", _USUAL.max_output, "of the result and all that is printed"),
    ],
    ["--engine deno <<< 'return 6 * 7'", "--engine pyodide --timeout 60 --memory 1G < sums.py"],
    _NOTES,
    needs_root=False,
)
