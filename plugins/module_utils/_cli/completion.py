"""`keyless --complete`: the words that can come next."""

from __future__ import annotations

from collections.abc import Sequence

from .._base import files
from .._gate import store
from . import grammar
from .output import say


def complete(words: Sequence[str]) -> int:
    """The last word is the one being typed. It needs no root."""
    *before, typed = words or [""]
    for choice in sorted(_choices(before, typed)):
        if choice.startswith(typed):
            say(choice)
    return 0


def _choices(before: Sequence[str], typed: str) -> list[str]:
    if not before:
        return ["--help", "--version"] if typed.startswith("-") else list(grammar.VERBS)
    if before[0] not in grammar.VERBS or "--" in before:
        return []
    actions = grammar.parser_of(before[0])._actions
    if typed.startswith("-"):
        return [flag for action in actions for flag in action.option_strings if flag.startswith("--")]
    valued = [action for action in actions if before[-1] in action.option_strings and action.nargs != 0]
    given = [word for word in before[1:] if not word.startswith("-")]
    for action in (valued or [action for action in actions if not action.option_strings][len(given) :])[:1]:
        is_sandbox = action.dest in ("name", "template")
        return (files.read_text(store.NAMES) or "").split() if is_sandbox else list(action.choices or ())
    return []
