"""`keyless completion`. Each shell's script only asks `keyless --complete`, so it never goes out of date."""

import argparse

from ..output import say
from ..verb import Verb, argument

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


VERB = Verb(
    completion,
    "print a shell's completion script",
    [argument("shell", choices=tuple(_SCRIPTS))],
    ["fish | source"],
    'In bash or zsh: eval "$(keyless completion bash)"',
    needs_root=False,
)
