"""The `keyless` command. Each verb's code is imported only when it is used, so that `run` starts quickly."""

from __future__ import annotations

import gc
import importlib
import os
import sys
from collections.abc import Sequence

from .._base.display import printable
from .._base.errors import KeylessError

# As with env and docker, so that it differs from the usual statuses of the command that is run.
OWN_FAILURE = 125
_MODULES = {
    **dict.fromkeys(("snapshot", "diff", "export", "reset"), "review"),
    **dict.fromkeys(("stop", "start"), "brake"),
    **{verb: verb for verb in ("attach", "verify", "status", "log", "why", "completion")},
}


def main(words: Sequence[str]) -> int:
    try:
        status = _dispatch(list(words))
        if sys.stdout:
            sys.stdout.flush()
        return status
    except BrokenPipeError:
        # The reader, such as head, has had enough. Python would complain once more at its exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 141
    except (KeylessError, OSError) as error:
        sys.stderr.write("keyless: " + printable(str(error), keep="\n\\") + "\n")
        return OWN_FAILURE
    except KeyboardInterrupt:
        return 130


def _dispatch(words: list[str]) -> int:
    # The command's words never meet argparse, which would drop a second "--".
    if words[:1] == ["run"] and len(words) > 2 and not words[1].startswith("-") and words[2:] != ["--"]:
        _become_root(words)
        # Nothing is left to flush or close, and Python's own shutdown is slow.
        os._exit(_run(words[1], words[3:] if words[2] == "--" else words[2:]))
    import argparse

    from .grammar import Grammar

    grammar = Grammar()
    if words[:1] == ["--complete"]:
        from .completion import complete

        return complete(grammar, words[1:])
    end = words.index("--") if "--" in words and words[0] == "attach" else len(words)
    if not words or words[0] not in grammar.verbs:
        # It ends here, with the help or an error.
        grammar.parser.parse_args(words[:1])
    # Only a verb's own parser takes options between the names.
    options = grammar.verbs[words[0]].parse_intermixed_args(words[1:end], argparse.Namespace(verb=words[0]))
    options.command = words[end + 1 :]
    if options.verb == "run":
        grammar.verbs["run"].error("it needs a command")
    if options.verb == "eval":
        from . import evaluate

        return evaluate.run(options)
    if options.verb != "completion":
        _become_root(words)
    if options.verb == "shell":
        return _run(options.name, ["bash"])
    module = importlib.import_module(
        f".{_MODULES[options.verb]}",
        __package__ if options.verb != "verify" else f"{__package__}".replace("_cli", "_sandbox"),
    )
    return int(getattr(module, options.verb)(options))


def _become_root(words: Sequence[str]) -> None:
    if os.geteuid() != 0:
        from shutil import which

        program = which("sudo") or which("doas")
        if program is None:
            raise KeylessError("The sandboxes' settings are for root alone. Run this as root.")
        os.execv(program, [program, "--", os.path.abspath(sys.argv[0]), *words])


def _run(name: str, command: Sequence[str]) -> int:
    # Imports make many objects and no garbage.
    gc.disable()
    from . import backend
    from .relay import Relay

    # A closed standard stream would be mistaken for the next file that is opened.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
    relay = Relay()
    terminal = {variable: os.environ[variable] for variable in ("TERM", "COLORTERM") if variable in os.environ}
    starting = backend.for_this_host().started(name, command, relay.streams, terminal)
    with starting as session, relay.running(session.send_signal):
        gc.freeze()
        gc.enable()
        return session.wait()
