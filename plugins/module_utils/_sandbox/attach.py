"""A tmux server for each sandbox, whose windows outlive the operator's connection.

It runs on the host, and only root can open its socket. Each window runs `keyless`, which gives the agent a terminal
of its own, so all that reaches tmux from a sandbox is output.
"""

from __future__ import annotations

import fcntl
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from .._base import files, roots
from .._base.commands import SYSTEM_PATH, find_program, run
from .._base.errors import KeylessError
from .live import marks

_DIRECTORY = roots.RUN / "attach"
_KEYLESS = str(roots.COMMAND)
# No key opens a shell on the host or tmux's own prompt, and no output sets a title or the clipboard, or passes through.
_SETTINGS = """\
set -g default-shell /bin/sh
set -g default-command "exec {keyless} shell {name}"
set -g default-terminal screen-256color
set -g update-environment ""
set -g history-limit 20000
set -g escape-time 10
set -g set-clipboard off
set -g set-titles off
set -g allow-rename off
set -g automatic-rename off
set -gq allow-passthrough off
set -g status-left "[{name}] "
set -g status-left-length 30
set -g status-right "C-b d detaches, c opens a shell, n next, [ scrolls"
set -g status-right-length 60
unbind -a -T prefix
unbind -a -T root
bind C-b send-prefix
bind d detach-client
bind c new-window -n shell
bind n next-window
bind p previous-window
bind [ copy-mode
"""


def _socket(name: str) -> Path:
    return _DIRECTORY / f"{name}.socket"


def _tmux(name: str, *words: str) -> list[str]:
    """The operator's environment stays out of the server."""
    program = find_program("tmux")
    if program is None:
        raise KeylessError("tmux is not installed. Run site.yml.")
    variables = [f"PATH={SYSTEM_PATH}", "HOME=/var/empty", f"TERM={os.environ.get('TERM') or 'xterm'}"]
    places = ["-S", str(_socket(name)), "-f", str(_DIRECTORY / f"{name}.conf")]
    return ["/usr/bin/env", "-i", *variables, program, "-u", *places, *words]


def is_open(name: str) -> bool:
    return _socket(name).exists() and run(_tmux(name, "has-session"), check=False).returncode == 0


def open_window(name: str, command: Sequence[str]) -> None:
    """With no command, a shell, unless the session has a window already."""
    settings = files.Entry(_DIRECTORY / f"{name}.conf", _SETTINGS.format(keyless=_KEYLESS, name=name), 0o600)
    with files.locked(roots.RUN / "attach.lock"):
        files.write_all(files.outdated([files.directory(_DIRECTORY, 0o700), settings]))
        marks.lift_down(name)
        window = ["-n", "shell"]
        if command:
            # The window stays, so that an operator who comes back can read how it ended.
            ending = "printf '\\n[Ended with status %s. Enter closes this window.]' $?; read -r line"
            # In a file, since tmux takes only a few kilobytes.
            script = _DIRECTORY / f"{name}.{os.getpid()}.sh"
            text = f'rm -- "$0"\n{shlex.join([_KEYLESS, "run", name, "--", *command])}\n{ending}\n'
            files.write(files.Entry(script, text, 0o600))
            window = ["-n", "run", f"exec /bin/sh {script}"]
        if not is_open(name):
            _start_server(name, window)
        elif command:
            run(_tmux(name, "new-window", *window), cwd="/")


def _start_server(name: str, window: Sequence[str]) -> None:
    """It inherits a lock, and the sandbox stays alive while that is held. So the windows share one."""
    marks.make_places(name)
    with marks.place(name, "attached").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        run(_tmux(name, "new-session", "-d", "-s", name, *window), cwd="/", pass_fds=[lock.fileno()])


def join(name: str) -> NoReturn:
    argv = _tmux(name, "attach-session")
    os.chdir("/")
    os.execv(argv[0], argv)


def close(name: str) -> None:
    if _socket(name).exists() and find_program("tmux"):
        run(_tmux(name, "kill-server"), check=False)
    for path in (_socket(name), _DIRECTORY / f"{name}.conf"):
        path.unlink(missing_ok=True)
