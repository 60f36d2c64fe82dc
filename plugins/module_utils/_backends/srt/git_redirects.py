"""`.git/commondir` sends git to other settings and hooks. A mount cannot guard a file that does not exist yet."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable

from ..._base import trees


def undo(repositories: Iterable[str]) -> None:
    """Move it aside in each of these git directories, and tell the operator."""
    for repository in repositories:
        descriptor = trees.open_exactly(repository)
        try:
            with contextlib.suppress(FileNotFoundError):
                aside = f"commondir.disabled-{os.urandom(4).hex()}"
                os.rename("commondir", aside, src_dir_fd=descriptor, dst_dir_fd=descriptor)
                sys.stderr.write(f"keyless: git was redirected to other settings, in {repository!r}. Review {aside}.\n")
        finally:
            os.close(descriptor)
