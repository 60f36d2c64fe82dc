"""Shell completion. Each shell's script only asks `keyless --complete`, so it never goes out of date."""

from __future__ import annotations

import argparse
from collections.abc import Sequence

from .._base import files
from .._gate import store
from .grammar import Grammar
from .output import say

_SCRIPTS = {
    "bash": """\
_keyless() { COMPREPLY=($(keyless --complete "${COMP_WORDS[@]:1:COMP_CWORD}")); }
complete -o default -F _keyless keyless""",
    "zsh": """\
_keyless() { compadd -- ${(f)"$(keyless --complete "${(@)words[2,CURRENT]}")"} || _files; }
compdef _keyless keyless""",
    "fish": """\
function __keyless
    set -l typed (commandline -ct)
    keyless --complete (commandline -opc)[2..] "$typed"
end
complete -c keyless -f -a '(__keyless)'""",
}


def completion(options: argparse.Namespace) -> int:
    say(_SCRIPTS[options.shell])
    return 0


def complete(grammar: Grammar, words: Sequence[str]) -> int:
    """The last word is the one being typed. It needs no root."""
    *before, typed = words or [""]
    for choice in sorted(_choices(grammar, before, typed)):
        if choice.startswith(typed):
            say(choice)
    return 0


def _choices(grammar: Grammar, before: Sequence[str], typed: str) -> list[str]:
    if not before:
        return ["--help"] if typed.startswith("-") else list(grammar.verbs)
    if before[0] not in grammar.verbs or "--" in before:
        return []
    actions = grammar.verbs[before[0]]._actions
    if typed.startswith("-"):
        return [flag for action in actions for flag in action.option_strings if flag.startswith("--")]
    valued = [action for action in actions if before[-1] in action.option_strings and action.nargs != 0]
    given = [word for word in before[1:] if not word.startswith("-")]
    for action in (valued or [action for action in actions if not action.option_strings][len(given) :])[:1]:
        return (files.read_text(store.NAMES) or "").split() if action.dest == "name" else list(action.choices or ())
    return []
