"""Check the host paths that sandboxes name, and decide whose uid an agent takes."""

from __future__ import annotations

import os
import pwd
import stat
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._base import files, roots, system
from .._base.errors import KeylessError
from .._systems.seatbelt.paths import within

_SYSTEM: tuple[str, ...] = ("/boot", "/dev", "/proc", "/run", "/sys")
_NOBODY = 65534
WRITABLE_RECORD = roots.STATE / "ever-writable.json"
_FORMAT = 1
_FIRST_PERSON = 1000
if system.NAME == "macos":
    # /System/Volumes/Data holds a second name for every home.
    _SYSTEM, _FIRST_PERSON = ("/dev", "/System", "/private/etc", "/private/var/db", "/private/var/run"), 501


@dataclass(frozen=True)
class Source:
    real: str
    # None if nothing is there.
    status: os.stat_result | None
    # Every link that is followed on the way, by its real place.
    links: list[str]


@dataclass(frozen=True)
class Survey:
    sources: dict[str, Source]
    homes: list[str]
    # What any sandbox can write, or once could. Links that it made there outlast its access.
    writable: list[str]

    def record(self) -> list[files.Entry]:
        """To be written before a sandbox is given any of it."""
        text = files.dump_state({"directories": self.writable}, _FORMAT)
        return [files.Entry(WRITABLE_RECORD, text, 0o600)] if self.writable else []


def named_paths(sandbox: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """The field, path and mode of each host path."""
    workspace = sandbox["workspace"]
    own = [("workspace.src", workspace["src"], workspace["mode"])] if (workspace["src"] or "").startswith("/") else []
    return own + [("mounts.src", mount["src"], mount["mode"]) for mount in sandbox["mounts"]]


def survey(sandboxes: Iterable[Mapping[str, Any]]) -> Survey:
    sources = {}
    writable = set((files.load_state(WRITABLE_RECORD, _FORMAT) or {}).get("directories", []))
    for sandbox in sandboxes:
        for _field, path, mode in named_paths(sandbox):
            real = os.path.realpath(path)
            sources[path] = Source(real, os.lstat(real) if os.path.lexists(real) else None, _links(path))
            if mode == "rw":
                writable.add(real)
    people = (one for one in pwd.getpwall() if one.pw_uid == 0 or _FIRST_PERSON <= one.pw_uid < _NOBODY)
    return Survey(sources, sorted({os.path.realpath(one.pw_dir) for one in people}), sorted(writable))


def _links(path: str) -> list[str]:
    found: list[str] = []
    pending = [path]
    while pending:
        whole = Path(pending.pop())
        for step in (whole, *whole.parents):
            place = os.path.join(os.path.realpath(step.parent), step.name)
            if place not in found and os.path.islink(place):
                found.append(place)
                pending.append(os.path.join(os.path.dirname(place), os.readlink(place)))
    return found


def borrowed_owner(sandbox: Mapping[str, Any], found: Survey) -> tuple[int, int] | None:
    """The owner of a mounted workspace, or else of a writable mount. Its files then need no change of owner."""
    mounted = [
        (mode, found.sources[path].status) for field, path, mode in named_paths(sandbox) if _is_shared(field, mode)
    ]
    for _mode, status in sorted(mounted, key=lambda pair: pair[0] != "rw"):
        if status and status.st_uid != 0:
            return status.st_uid, status.st_gid or _NOBODY
    return None


def _is_shared(field: str, mode: str) -> bool:
    return mode == "rw" or (mode == "ro" and field == "workspace.src")


def problems(sandbox: Mapping[str, Any], found: Survey, cloned: bool) -> list[str]:
    """With `cloned`, the workspace has been copied already, and its source no longer matters."""
    owner = borrowed_owner(sandbox, found)
    return [
        f"sandbox {sandbox['name']!r}, {field}: {path!r} {problem}"
        for field, path, mode in named_paths(sandbox)
        if not (mode == "clone" and cloned)
        and (problem := _place(found.sources[path], found) or _access(found.sources[path], field, mode, owner))
    ]


def clone_source(sandbox: Mapping[str, Any]) -> str | None:
    """What a new clone is to be filled from, once it has passed the same checks as in a run."""
    found, source = survey([sandbox]), sandbox["workspace"]["src"]
    for problem in problems(sandbox, found, cloned=False):
        raise KeylessError(problem)
    return found.sources[source].real if source in found.sources else source or None


def refusal_to_mount(path: str) -> str | None:
    """Why no inventory line could open this path, if none can."""
    found = survey([{"workspace": {"src": None}, "mounts": [{"src": path, "mode": "ro"}]}])
    return _place(found.sources[path], found)


def _holds(tree: str | Path, path: str | Path) -> bool:
    # APFS takes /users/ME for /Users/me.
    return within(str(path), [str(tree)]) if system.NAME == "macos" else Path(path).is_relative_to(tree)


def _place(source: Source, found: Survey) -> str | None:
    real = Path(source.real)
    own = [*(spelling for root in roots.ROOTS for spelling in (str(root), os.path.realpath(root))), *_SYSTEM]
    if any(_holds(root, real) or _holds(real, root) for root in own):
        return "overlaps the system's or the collection's own files. Name a project directory."
    if any(_holds(real, home) for home in found.homes):
        return "holds a whole home directory, with its keys. Name a project directory in it."
    for link in source.links:
        if any(_holds(tree, link) for tree in found.writable):
            return (
                f"leads through a link, {link!r}, that a sandbox may have made. "
                "Find out what it is, and name a path without it."
            )
    return None


def _access(source: Source, field: str, mode: str, owner: tuple[int, int] | None) -> str | None:
    status = source.status
    if status is None:
        return "does not exist on this host. Create it, or correct the path."
    if not stat.S_ISDIR(status.st_mode) and (field == "workspace.src" or not stat.S_ISREG(status.st_mode)):
        return "is not a directory. Name one."
    if mode == "clone":
        if any(Path(source.real, name).is_file() for name in (".git", ".git/objects/info/alternates")):
            return "is a git worktree, submodule or shared clone, whose history lies elsewhere. Name a whole checkout."
        return None
    is_owner = owner is not None and owner[0] == status.st_uid
    if mode == "rw" and not is_owner:
        whose = (
            "root, and an agent is never root" if status.st_uid == 0 else "another user than the other writable paths"
        )
        return f"belongs to {whose}. Give it to one ordinary user, or use another mode."
    if not is_owner and not status.st_mode & stat.S_IROTH:
        return "is closed to other users, and so to the agent. Let others read it (chmod o+rX)."
    return None
