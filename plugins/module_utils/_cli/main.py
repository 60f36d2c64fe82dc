"""The `keyless` command. Each verb's code is imported only when it is used, so that `run` starts quickly."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

from .._base.display import printable
from .._base.errors import KeylessError

# As with env and docker, so that it differs from the usual statuses of the command that is run.
OWN_FAILURE = 125
# `run`, `shell`, `snapshot` and `reset` see to that themselves. The other verbs only report, or must not wait.
_NEED_WHOLE_FILES = ("attach", "diff", "export", "start", "up", "verify")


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
        from .session import run_in

        # Nothing is left to flush or close, and Python's own shutdown is slow.
        os._exit(run_in(words[1], words[3:] if words[2] == "--" else words[2:]))
    if words[:1] == ["--hold"] and len(words) > 1:
        return _hold(words[1], while_attached=words[2:] == ["--while-attached"])
    if words == ["--dispatch"]:
        from .._sandbox.tasks import dispatcher

        return dispatcher.dispatch()
    if words[:1] == ["--run-task"] and len(words) == 2:
        return _run_task(words[1])
    if words == ["--expire"]:
        from .._gate.expiry import Timer
        from .output import remark

        Timer(remark).run()
    from . import completion, grammar

    if words[:1] == ["--complete"]:
        return completion.complete(words[1:])
    verb, options = grammar.parse(words)
    if verb.needs_root:
        _become_root(words)
    from .._base import progress

    progress.show_on(2)
    if words[0] in _NEED_WHOLE_FILES:
        _finish_resets(options.name)
    return verb.handler(options)


def _hold(name: str, while_attached: bool) -> int:
    from .._backends.choice import for_this_host
    from .._model.read_settings import sandbox_name
    from .._sandbox.live import holder

    return holder.hold(for_this_host(), sandbox_name(name), while_attached)


def _run_task(name: str) -> int:
    from .._backends.choice import for_this_host
    from .._sandbox.tasks import record, runner

    return runner.run(for_this_host(), record.find(name).name)


def _finish_resets(name: str | None) -> None:
    from .._backends.choice import for_this_host
    from .._sandbox import resets
    from .output import remark

    backend = for_this_host()
    for each in [name] if name else backend.settings.names():
        try:
            resets.finish(backend, each, remark)
        except KeylessError as error:
            if name:
                raise
            remark(str(error))


def _become_root(words: Sequence[str]) -> None:
    if os.geteuid() != 0:
        from shutil import which

        program = which("sudo") or which("doas")
        if program is None:
            raise KeylessError("The sandboxes' settings are for root alone. Run this as root.")
        # With nowhere to ask, sudo-rs tries our input as passwords, and failures can lock the account.
        is_mute = program.endswith("/sudo") and not os.environ.get("SUDO_ASKPASS") and not _has_terminal()
        os.execv(program, [program, *["-n"] * is_mute, "--", os.path.abspath(sys.argv[0]), *words])


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError:
        return False
    return True
