"""Keep the files that the host's programs obey from the agent, in the operator's own directories."""

from __future__ import annotations

import contextlib
import os
import sys
from pathlib import Path

from ..._base import trees
from ..workstation import binds
from ..workstation.store import Launch


def renew(launch: Launch, session: Path) -> None:
    """For a session that lasts, while the operator makes and replaces such files."""
    if paths := binds.guarded_paths(launch.binds):
        from . import namespaces

        namespaces.keep_read_only(session, paths)
        undo_git_redirects(launch)


def undo_git_redirects(launch: Launch) -> None:
    """`commondir` sends git to other settings and hooks, and a mount cannot guard a file that does not exist yet."""
    for repository in (str(one) for bind in launch.binds for one in binds.repositories_in(bind, launch.binds)):
        aside = f"commondir.disabled-{os.urandom(4).hex()}"
        with (
            trees.parent_of(Path("/"), f"{repository}/commondir") as (git, name),
            contextlib.suppress(FileNotFoundError),
        ):
            os.rename(name, aside, src_dir_fd=git, dst_dir_fd=git)
            sys.stderr.write(f"keyless: git was redirected to other settings, in {repository!r}. Review {aside}.\n")
