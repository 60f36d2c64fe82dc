"""Keep the files that the host's programs obey from the agent, in the operator's own directories."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from ..._base import trees
from ..workstation import binds
from ..workstation.store import Launch

_ASIDE = "commondir.disabled-"


def renew(launch: Launch, session: Path) -> None:
    """For a session that lasts, while the operator makes and replaces such files."""
    if paths := binds.guarded_paths(launch.binds):
        from . import namespaces

        namespaces.keep_read_only(session, paths)
        _undo_git_redirects(launch)


@contextlib.contextmanager
def watched(launch: Launch) -> Iterator[None]:
    """Around a command. It tells of each redirect meanwhile, even one that a live sandbox's holder has undone."""

    def undone() -> set[Path]:
        return {path for repository in _repositories(launch) for path in repository.glob(f"{_ASIDE}*")}

    before = undone()
    try:
        yield
    finally:
        _undo_git_redirects(launch)
        for path in sorted(undone() - before):
            where = str(path.parent)
            sys.stderr.write(f"keyless: git was redirected to other settings, in {where!r}. Review {path.name!r}.\n")


def _repositories(launch: Launch) -> list[Path]:
    return [one for bind in launch.binds for one in binds.repositories_in(bind, launch.binds)]


def _undo_git_redirects(launch: Launch) -> None:
    """`commondir` sends git to other settings and hooks, and a mount cannot guard a file that does not exist yet."""
    for repository in _repositories(launch):
        with (
            contextlib.suppress(FileNotFoundError),
            trees.parent_of(Path("/"), f"{repository}/commondir") as (git, name),
        ):
            os.rename(name, _ASIDE + os.urandom(4).hex(), src_dir_fd=git, dst_dir_fd=git)
