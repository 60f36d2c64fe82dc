"""Run programs from argument lists, in the C locale, with their status checked."""

from __future__ import annotations

import os
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import system
from .errors import KeylessError

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
if system.NAME == "macos":
    # Homebrew's directories belong to a user, so they come last.
    SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin:/opt/homebrew/sbin:/opt/homebrew/bin:/usr/local/sbin:/usr/local/bin"
SYSTEM_PYTHON = "/usr/bin/python3"
#: The tools that a run uses most. They start nothing in a jail, so an inherited descriptor does no harm.
_SPAWNED: tuple[str, ...] = ()
if system.NAME == "freebsd":
    _SPAWNED = ("ifconfig", "jls", "mount", "pfctl", "rctl", "sysctl", "zfs", "zpool")
    # Python forks there unless told otherwise, which doubles the cost of such a command.
    vars(subprocess)["_USE_POSIX_SPAWN"] = True


def find_program(name: str) -> str | None:
    import shutil

    return shutil.which(name, path=SYSTEM_PATH)


def _spawning(program: str) -> dict[str, Any]:
    """The options with which subprocess does use posix_spawn."""
    paths = (f"{directory}/{program}" for directory in SYSTEM_PATH.split(":") if program in _SPAWNED)
    return next(({"executable": path, "close_fds": False} for path in paths if os.access(path, os.X_OK)), {})


def run(
    argv: Sequence[str],
    *,
    check: bool = True,
    stdin: str = "",
    env: Mapping[str, str] | None = None,
    **options: Any,
) -> subprocess.CompletedProcess[str]:
    """Run argv. `env` is added to this process's environment; `options` go to subprocess.run."""
    try:
        result = subprocess.run(
            list(argv),
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, "PATH": SYSTEM_PATH, "LC_ALL": "C", **(env or {})},
            check=False,
            **(options or _spawning(argv[0])),
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise KeylessError(f"Could not run `{shlex.join(argv)}`: {error}") from error
    if check and result.returncode != 0:
        output = (result.stderr.strip() or result.stdout.strip())[-2000:]
        raise KeylessError(f"`{shlex.join(argv)}` failed with status {result.returncode}: {output}")
    return result


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True
