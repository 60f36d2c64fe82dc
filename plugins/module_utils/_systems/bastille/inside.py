"""Run a command in a running jail, which gets no terminal, no host file and limited time and output."""

from __future__ import annotations

import os
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence

from ..._base import commands
from ..._base.display import printable
from ..._base.errors import KeylessError

_OUTPUT_LIMIT = 1 << 20
_WRITE = (
    'mkdir -p "${1%/*}/" && umask 077 && rm -f "$1.new" && cat > "$1.new" && chmod "$2" "$1.new" && mv -f "$1.new" "$1"'
)


def run(
    name: str,
    argv: Sequence[str],
    *,
    stdin: bytes = b"",
    environment: Mapping[str, str] | None = None,
    behind: Sequence[str] = (),
    timeout: float = 120,
) -> str:
    """Run argv as the jail's root, and return the last MiB of its output and errors. It must exit 0.

    `behind` is a command that starts argv, and that messages leave out.
    """
    variables = [f"{key}={value}" for key, value in (environment or {}).items()]
    command = ["jexec", "-l", name, *(["env", *variables] if variables else []), *behind, *argv]
    shown = f"In the jail {name}, `{shlex.join(argv)[:300]}`"
    with subprocess.Popen(
        command,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={"PATH": commands.SYSTEM_PATH},
        cwd="/",
        start_new_session=True,
        bufsize=0,
    ) as process:
        output = _exchange(process, stdin, time.monotonic() + timeout)
        if output is None:
            os.killpg(process.pid, signal.SIGKILL)
            raise KeylessError(f"{shown} took more than {timeout:g} seconds, and was ended.")
    text = output.decode("utf-8", "replace")
    if process.returncode != 0:
        tail = "\n".join(printable(line) for line in text[-2000:].strip().split("\n"))
        raise KeylessError(f"{shown} failed with status {process.returncode}: {tail}")
    return text


def write_file(name: str, path: str, content: bytes, mode: int = 0o644) -> None:
    """Write a file from the inside, where every path resolves within the jail."""
    run(name, ["sh", "-c", _WRITE, "sh", path, f"{mode:o}"], stdin=content)


def _exchange(process: subprocess.Popen[bytes], stdin: bytes, deadline: float) -> bytes | None:
    """The output, or None past the deadline. A daemon that keeps the pipe open is not waited for."""
    if process.stdin is None or process.stdout is None:
        raise ValueError("The process needs pipes.")
    output, unsent = b"", memoryview(stdin)
    os.set_blocking(process.stdin.fileno(), False)
    # Not the default, kqueue, which refuses the stdin of a command that has already ended.
    with selectors.PollSelector() as selector:
        selector.register(process.stdout, selectors.EVENT_READ)
        selector.register(process.stdin, selectors.EVENT_WRITE)
        while time.monotonic() < deadline:
            # Asked first, so that the last output of a command that has ended is still read.
            ended = process.poll() is not None
            for key, _events in selector.select(0 if ended else 0.05 if selector.get_map() else 0.005):
                if key.fileobj is process.stdout:
                    chunk = os.read(key.fd, _OUTPUT_LIMIT)
                    output = (output + chunk)[-_OUTPUT_LIMIT:]
                    if not chunk:
                        selector.unregister(process.stdout)
                    continue
                try:
                    unsent = unsent[os.write(key.fd, unsent[:4096]) :]
                except BlockingIOError:
                    continue
                except BrokenPipeError:
                    unsent = unsent[:0]
                if not unsent:
                    selector.unregister(process.stdin)
                    process.stdin.close()
            if ended:
                return output
    return None
