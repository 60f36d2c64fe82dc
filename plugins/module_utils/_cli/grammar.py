"""The list of verbs, and the parsers that their files declare."""

from __future__ import annotations

import argparse
import importlib
from collections.abc import Sequence
from typing import Any

from .._base.version import VERSION
from .verb import Verb

#: Each is a file in verbs/, with _ for -. The help lists them in this order.
VERBS = (
    *("run", "shell", "attach", "verify", "status", "log", "why"),
    *("snapshot", "diff", "export", "reset", "stop", "start", "eval", "completion"),
    *("up", "down", "forward", "services", "cp", "ssh-config", "sshd", "git"),
    "here",
    *("task", "tasks", "show", "wait", "cancel"),
    "allow",
    "rm",
    "fetch",
)
_OVERVIEW = """\
a day's work:
  keyless snapshot alpha before-task
  keyless attach alpha -- claude -p "Fix the failing test"
  keyless log alpha --denied
  keyless why alpha pypi.org
  keyless diff alpha
  keyless export alpha > work.patch && git apply work.patch && keyless reset alpha

`keyless VERB --help` has more examples, and each verb's exit statuses.
2 means a mistake in the command line, and 125 that keyless itself failed.
"""
_AS_WRITTEN: dict[str, Any] = {"formatter_class": argparse.RawDescriptionHelpFormatter}


def load(name: str) -> Verb:
    verb: Verb = importlib.import_module(f".verbs.{name.replace('-', '_')}", __package__).VERB
    return verb


def overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("keyless", None, "Work in this host's agent sandboxes.", _OVERVIEW, **_AS_WRITTEN)
    parser.add_argument("--version", action="version", version=f"keyless {VERSION}")
    verbs = parser.add_subparsers(required=True, metavar="VERB")
    for name in VERBS:
        verbs.add_parser(name, help=load(name).summary)
    return parser


def parser_of(name: str) -> argparse.ArgumentParser:
    verb = load(name)
    examples = "".join(f"  keyless {name} {example}".rstrip() + "\n" for example in verb.examples)
    texts = f"{verb.summary[0].upper()}{verb.summary[1:]}.", f"examples:\n{examples}\n{verb.notes}"
    parser = argparse.ArgumentParser(f"keyless {name}", verb.usage, *texts, allow_abbrev=False, **_AS_WRITTEN)
    for add in verb.arguments:
        add(parser)
    return parser


def parse(words: Sequence[str]) -> tuple[Verb, argparse.Namespace]:
    if not words or words[0] not in VERBS:
        # It ends here, with the help, the version or an error.
        overview().parse_args(words[:1])
    verb, parser = load(words[0]), parser_of(words[0])
    end = words.index("--") if verb.takes_command and "--" in words else len(words)
    known = argparse.Namespace(command=words[end + 1 :], refuse=parser.error)
    return verb, parser.parse_intermixed_args(words[1:end], known)
