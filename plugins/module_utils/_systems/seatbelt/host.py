"""What only a Mac can tell: where its links lead, and whether a profile compiles."""

from __future__ import annotations

import errno
import os
import sys
import tempfile

from ..._base.commands import run
from ..._base.errors import KeylessError

SANDBOX_EXEC = "/usr/bin/sandbox-exec"
_ABORTED = "a program cannot start under it; a deny probably covers system files"
_MEANINGS = {
    65: "it does not compile on this release of macOS",
    71: "it could not be applied; sandboxes do not nest, so do not run this from inside one",
    134: _ABORTED,
    -6: _ABORTED,
}


def has_seatbelt() -> bool:
    return sys.platform.startswith("darwin") or os.path.exists(SANDBOX_EXEC)


def read_link(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError as error:
        if error.errno in (errno.EINVAL, errno.ENOENT, errno.ENOTDIR):
            return None
        raise


def check_compiles(text: str, name: str) -> None:
    """sandbox-exec has no flag for compiling alone, so this starts a program under the profile."""
    with tempfile.NamedTemporaryFile(suffix=".sb") as file:
        file.write(text.encode())
        file.flush()
        result = run([SANDBOX_EXEC, "-f", file.name, "/usr/bin/true"], check=False, cwd="/", timeout=120)
    if result.returncode != 0:
        meaning = _MEANINGS.get(result.returncode, "the trial run failed")
        raise KeylessError(
            f"The new profile for {name} was not installed: {meaning}. "
            f"sandbox-exec ended with status {result.returncode}: {result.stderr.strip()[-2000:]}"
        )
