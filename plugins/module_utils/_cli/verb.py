"""What each file in verbs/ declares, and the arguments that they share."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from .._base.errors import KeylessError
from .._model import durations

Argument = Callable[[Any], object]


class Verb(NamedTuple):
    #: It returns the exit status.
    handler: Callable[[Namespace], int]
    summary: str
    arguments: Sequence[Argument]
    #: The words after the verb.
    examples: Sequence[str]
    notes: str = ""
    usage: str | None = None
    needs_root: bool = True
    #: Whether the words after `--` become `options.command`.
    takes_command: bool = False


def argument(*names: str, **settings: Any) -> Argument:
    return lambda parser: parser.add_argument(*names, **settings)


def flag(name: str, summary: str, *short: str) -> Argument:
    return argument(name, *short, action="store_true", help=summary)


def either(*arguments: Argument) -> Argument:
    def add(parser: ArgumentParser) -> None:
        group = parser.add_mutually_exclusive_group()
        for each in arguments:
            each(group)

    return add


def seconds_in(text: str) -> int:
    try:
        return durations.seconds(text)
    except KeylessError as error:
        raise ArgumentTypeError(str(error)) from error


NAME = argument("name", metavar="NAME", help="the sandbox")
ANY_NAME = argument("name", metavar="NAME", nargs="?", help="every sandbox, if left out")
SINCE = argument("snapshot", metavar="SNAPSHOT", nargs="?", help="the newest, if left out")
JSON = flag("--json", "print JSON")
ENDS_AS_ITS_COMMAND = "It ends with the command's status, or 128 + N after signal N."
