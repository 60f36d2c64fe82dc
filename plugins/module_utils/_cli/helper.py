"""Run one of the programs of _inside in a sandbox, from a process that is not root's."""

from __future__ import annotations

import contextlib
import os
import pwd
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import IO, Any

from .._base import roots
from .._base.display import printable


@contextlib.contextmanager
def started(name: str, program: ModuleType, words: Sequence[str], **streams: Any) -> Iterator[subprocess.Popen[bytes]]:
    """Through `keyless run`, so whoever may use that may use this. The caller goes on as the one who typed it."""
    # A jail does not see the library.
    source = Path(program.__file__ or "").read_text(encoding="utf-8")
    argv = [str(roots.COMMAND), "run", name, "--", "python3", "-IS", "-X", "utf8", "-c", source, *words]
    reader, writer = os.pipe()
    with open(reader, "rb") as errors:
        showing = threading.Thread(target=_show, args=(errors,), daemon=True)
        process = subprocess.Popen(argv, stderr=writer, **streams)
        os.close(writer)
        give_up_root()
        showing.start()
        try:
            with process:
                yield process
        finally:
            showing.join(timeout=2)


def _show(errors: IO[bytes]) -> None:
    while line := errors.readline(4096):
        sys.stderr.write(printable(line.decode(errors="surrogateescape").rstrip("\r\n"), keep="\\") + "\n")


def give_up_root() -> None:
    """A rule that lets someone run `sudo keyless` must not let them read and write the host as root."""
    caller = os.environ.get("SUDO_USER") or os.environ.get("DOAS_USER")
    if caller and os.geteuid() == 0:
        account = pwd.getpwnam(caller)
        os.initgroups(caller, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
