"""The trees that a sandbox is given, and what stays read-only in them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from ..._model import guarded
from ..._model.sandbox import Mount
from ..._sandbox import linked
from . import store
from .store import Bind


def of(name: str, home_at: str, clone_at: str | None, shared: Iterable[Mount]) -> tuple[Bind, ...]:
    """The home, the workspace, and then the mounts."""
    own = [(store.home(name), home_at), *([(store.workspace(name), clone_at)] if clone_at else [])]
    return (
        *(Bind(str(source), dest, writable=True, shared=False) for source, dest in own),
        *(Bind(each.src, each.dest, each.mode == "rw", shared=True) for each in shared),
    )


def _is_directory(path: Path) -> bool:
    return not path.is_symlink() and path.is_dir()


def _worktrees_served_by(bind: Bind, among: Iterable[Bind]) -> list[Path]:
    """If it is the git directory of a linked worktree among the others: the part that is that worktree's own.

    It goes by the worktree's `.git` file alone, which is guarded.
    """
    checkouts = (Path(each.source) for each in among if each.shared and os.path.isdir(each.source))
    named = {Path(os.path.normpath(top / linked.named_by(top))) for top in checkouts if linked.is_worktree(top)}
    return [Path(bind.source, *own.parts[-2:]) for own in named if os.path.realpath(own.parents[1]) == bind.source]


def repositories_in(bind: Bind, among: Iterable[Bind] = ()) -> list[Path]:
    """The git directories of a writable directory of the operator's, its submodules' included. No link is followed."""
    if not (bind.writable and bind.shared):
        return []
    served = _worktrees_served_by(bind, among)
    top = Path(bind.source) if served else Path(bind.source, ".git")
    if not _is_directory(top):
        return []
    found, pending = [top], [each / "modules" for each in (top, *served) if os.path.realpath(each) == str(each)]
    while pending:
        path = pending.pop()
        if _is_directory(path) and os.path.lexists(path / "HEAD"):
            found.append(path)
            pending.append(path / "modules")
        elif _is_directory(path):
            pending += path.iterdir()
    return found


def _guarded_of_worktrees(bind: Bind, top: Path, binds: Sequence[Bind]) -> list[Path]:
    """The operator's other worktrees look gone from inside, and git would prune them."""
    listed = list((top / "worktrees").iterdir()) if _is_directory(top / "worktrees") else []
    places = ("/tmp/", *(f"{each.dest}/" for each in binds if each.writable))
    checkouts = {each: linked.text_of(each, "gitdir") if _is_directory(each) else "" for each in listed}
    # One that the agent made has a path that means something only in the sandbox.
    operators = [each for each, path in checkouts.items() if not path.startswith(places) or os.path.lexists(path)]
    if served := _worktrees_served_by(bind, binds):
        own = [each / name for each in served for name in (*guarded.IN_GIT, "gitdir")]
        return [*own, *(each for each in operators if each not in served)]
    return [top / "worktrees"] if operators or not listed else []


def guarded_for_worktrees(binds: Sequence[Bind]) -> list[str]:
    """Those of the guarded paths that lie in the git directory of a linked worktree."""
    tops = tuple(f"{bind.dest}/" for bind in binds if _worktrees_served_by(bind, binds))
    return [path for path in guarded_paths(binds) if path.startswith(tops)]


def guarded_paths(binds: Sequence[Bind]) -> list[str]:
    """As seen from inside. A mount can guard only what exists, and srt makes the two that git always obeys."""
    found = []
    for bind in (bind for bind in binds if bind.writable and bind.shared):
        source, repositories = Path(bind.source), repositories_in(bind, binds)
        names = [source / name for name in guarded.IN_PROJECT]
        names += _guarded_of_worktrees(bind, repositories[0], binds) if repositories else [source / ".git"]
        names += [repository / name for repository in repositories for name in guarded.IN_GIT]
        paths = {
            *filter(os.path.lexists, names),
            *(each / name for each in repositories for name in ("hooks", "config")),
        }
        found += sorted(str(bind.dest / path.relative_to(source)) for path in paths)
    return found
