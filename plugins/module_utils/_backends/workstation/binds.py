"""The trees that a sandbox is given, and what stays read-only in them."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from ..._model import guarded
from ..._model.sandbox import Mount
from . import store
from .store import Bind


def of(name: str, home_at: str, clone_at: str | None, shared: Iterable[Mount]) -> tuple[Bind, ...]:
    """The home, the workspace, and then the mounts."""
    own = [(store.home(name), home_at), *([(store.workspace(name), clone_at)] if clone_at else [])]
    return (
        *(Bind(str(source), dest, writable=True, shared=False) for source, dest in own),
        *(Bind(each.src, each.dest, each.mode == "rw", shared=True) for each in shared),
    )


def repositories_in(bind: Bind) -> list[Path]:
    """The git directories of a writable directory of the operator's, its submodules' included. No link is followed."""

    def is_directory(path: Path) -> bool:
        return not path.is_symlink() and path.is_dir()

    top = Path(bind.source, ".git")
    if not (bind.writable and bind.shared and is_directory(top)):
        return []
    found, pending = [top], [top / "modules"]
    while pending:
        path = pending.pop()
        if is_directory(path) and os.path.lexists(path / "HEAD"):
            found.append(path)
            pending.append(path / "modules")
        elif is_directory(path):
            pending += path.iterdir()
    return found


def guarded_paths(binds: Iterable[Bind]) -> list[str]:
    """As seen from inside. A mount can guard only what exists, and srt makes the two that git always obeys."""
    found = []
    for bind in (bind for bind in binds if bind.writable and bind.shared):
        source, repositories = Path(bind.source), repositories_in(bind)
        names = [source / name for name in (*guarded.IN_PROJECT, ".git/worktrees" if repositories else ".git")]
        names += [repository / name for repository in repositories for name in guarded.IN_GIT]
        paths = {
            *filter(os.path.lexists, names),
            *(each / name for each in repositories for name in ("hooks", "config")),
        }
        found += sorted(str(bind.dest / path.relative_to(source)) for path in paths)
    return found
