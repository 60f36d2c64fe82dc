"""Check the host paths that sandboxes name, and decide whose uid an agent takes."""

from __future__ import annotations

import dataclasses
import os
import pwd
import stat
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .._base import files, readers, roots, state, system
from .._base.errors import KeylessError
from .._base.readers import ROOT, Reader
from .._gate import register
from .._model.read_files import destination, overlap
from .._model.sandbox import Confinement, Mount, Workspace
from .._systems.seatbelt.paths import within
from . import linked
from .linked import Link

_SYSTEM: tuple[str, ...] = ("/boot", "/dev", "/proc", "/run", "/sys")
_NOBODY = 65534
WRITABLE_RECORD = roots.STATE / "ever-writable.json"
FORMAT = state.of_keys("directories")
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
    # Of a workspace whose .git is a file: where that leads, or why it cannot be followed.
    git: Link | None = None
    git_problem: str | None = None
    # Why the user who named it cannot have it copied.
    refusal: str | None = None
    reader: Reader = ROOT


@dataclass(frozen=True)
class Survey:
    sources: dict[str, Source]
    homes: list[str]
    # What any sandbox can write, or once could. Links that it made there outlast its access.
    writable: list[str]
    # By sandbox: a clone's source that a user named, as that user sees it. Others may name the same path.
    of_users: dict[str, Source] = dataclasses.field(default_factory=dict)

    def record(self) -> list[files.Entry]:
        """To be written before a sandbox is given any of it."""
        return [FORMAT.entry(WRITABLE_RECORD, {"directories": self.writable})] if self.writable else []

    def origin_of(self, workspace: Workspace) -> str | None:
        """A directory with its links resolved, or a URL."""
        return self.sources[workspace.src].real if workspace.src in self.sources else workspace.src

    def source_of(self, sandbox: Confinement, field: str, path: str) -> Source:
        own = self.of_users.get(sandbox.name) if field == "workspace.src" else None
        return own or self.sources[path]

    def still_shares(self, sandbox: Confinement, held: Iterable[tuple[str, str]]) -> bool:
        """Whether it may keep these paths, each with its mode. A link on the way may lead elsewhere by now."""
        given = self.shared(sandbox, "")
        return all(any(_holds(one.src, path) and mode in ("ro", one.mode) for one in given) for path, mode in held)

    def shared(self, sandbox: Confinement, workspace_at: str) -> list[Mount]:
        """With their links resolved."""
        named = [Mount(self.sources[each.src].real, each.dest, each.mode) for each in sandbox.shared(workspace_at)]
        return [*named, *self.for_git(sandbox, workspace_at)]

    def for_git(self, sandbox: Confinement, workspace_at: str) -> list[Mount]:
        """What a linked worktree needs besides its own files, unless `mounts` shows that already."""
        link = None if sandbox.has_clone else self.sources[sandbox.workspace.src or ""].git
        if link is None or link.own == link.common:
            return []
        return [
            needed
            for needed in link.mounts(workspace_at or str(link.checkout), sandbox.workspace.mode)
            if not any(_shows(replace(one, src=self.sources[one.src].real), needed) for one in sandbox.mounts)
        ]


def _shows(mount: Mount, other: Mount) -> bool:
    return _holds(mount.src, other.src) and Path(mount.dest, os.path.relpath(other.src, mount.src)) == Path(other.dest)


def named_paths(sandbox: Confinement) -> list[tuple[str, str, str]]:
    """The field, path and mode of each host path."""
    source, mode = sandbox.workspace.src or "", sandbox.workspace.mode
    own: list[tuple[str, str, str]] = [("workspace.src", source, mode)] if source.startswith("/") else []
    return own + [("mounts.src", mount.src, mount.mode) for mount in sandbox.mounts]


def reader_uid(name: str) -> int | None:
    """The user as whom this sandbox's source is read. Root reads what the inventory names."""
    copy = register.load(name)
    return copy.reader if copy else None


def survey(sandboxes: Iterable[Confinement]) -> Survey:
    sources: dict[str, Source] = {}
    of_users = {}
    writable = set((FORMAT.load(WRITABLE_RECORD) or {}).get("directories", []))
    for sandbox in sandboxes:
        for field, path, mode in named_paths(sandbox):
            if mode == "clone" and (uid := reader_uid(sandbox.name)):
                of_users[sandbox.name] = _named_by_user(path, uid)
                sources.setdefault(path, of_users[sandbox.name])
                continue
            source = sources[path] = _source(path)
            if mode == "rw":
                writable.add(source.real)
            if (field, mode) == ("workspace.src", "rw") and source.git and source.git.own != source.git.common:
                writable.add(str(source.git.common))
    people = (one for one in pwd.getpwall() if one.pw_uid == 0 or _FIRST_PERSON <= one.pw_uid < _NOBODY)
    return Survey(sources, sorted({os.path.realpath(one.pw_dir) for one in people}), sorted(writable), of_users)


def _named_by_user(path: str, uid: int) -> Source:
    try:
        source = _as_seen_by(readers.of(uid), path)
    except KeylessError:
        return Source(path, None, [], refusal=f"is read as the user {uid}, who has no account on this host.")
    moved = "now leads through a symbolic link. Put it back, or run `keyless here` where it is now."
    return source if source.real == path else replace(source, refusal=moved)


def _as_seen_by(reader: Reader, path: str) -> Source:
    with reader.acting():
        try:
            os.close(os.open(f"{path}/.", os.O_RDONLY))
        except PermissionError:
            return Source(path, None, [], refusal=f"cannot be read by {reader.name}, so it is not copied.")
        except OSError:
            # `_access` has the words for these.
            pass
        try:
            return replace(_source(path), reader=reader)
        except OSError as error:
            return Source(path, None, [], refusal=f"cannot be read by {reader.name}: {error.strerror}.")


def _source(path: str) -> Source:
    real = os.path.realpath(path)
    source = Source(real, os.lstat(real) if os.path.lexists(real) else None, _links(path))
    try:
        return replace(source, git=linked.find(Path(real))) if os.path.isdir(real) else source
    except PermissionError:
        return replace(source, git_problem="has its git data in a place that cannot be read.")
    except (KeylessError, OSError) as error:
        return replace(source, git_problem=str(error))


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


def borrowed_owner(sandbox: Confinement, found: Survey) -> tuple[int, int] | None:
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


def problems(sandbox: Confinement, found: Survey, cloned: bool) -> list[str]:
    """With `cloned`, the workspace has been copied already, and its source no longer matters."""
    owner = borrowed_owner(sandbox, found)
    return [
        f"sandbox {sandbox.name!r}, {field}: {path!r} {problem}"
        for field, path, mode in named_paths(sandbox)
        if not (mode == "clone" and cloned)
        and (problem := _problem(sandbox, found.source_of(sandbox, field, path), field, mode, owner, found))
    ]


def _problem(
    sandbox: Confinement, source: Source, field: str, mode: str, owner: tuple[int, int] | None, found: Survey
) -> str | None:
    if problem := source.refusal or _place(source, found) or _access(source, field, mode, owner):
        return problem
    try:
        with source.reader.acting():
            return _git_problem(sandbox, source, found) if field == "workspace.src" else None
    except PermissionError:
        return f"has git data that {source.reader.name} cannot read."


def refusal_to_copy(path: str, reader: Reader) -> str | None:
    """Why this user cannot have a clone of this directory, if they cannot."""
    source, found = _as_seen_by(reader, path), _with_home_of(reader)
    return _problem(Confinement(workspace=Workspace(path)), source, "workspace.src", "clone", None, found)


def holds_a_home(path: str, reader: Reader) -> bool:
    return any(_holds(path, home) for home in _with_home_of(reader).homes)


def _with_home_of(reader: Reader) -> Survey:
    """The list of accounts lacks those of most directory services."""
    found = survey([])
    return replace(found, homes=[*found.homes, os.path.realpath(pwd.getpwuid(reader.uid).pw_dir)])


def clone_source(sandbox: Confinement) -> str | None:
    """What a new clone is to be filled from, once it has passed the same checks as in a run."""
    found = survey([sandbox])
    for problem in problems(sandbox, found, cloned=False):
        raise KeylessError(problem)
    return found.origin_of(sandbox.workspace)


def refusal_to_mount(path: str) -> str | None:
    """Why no inventory line could open this path, if none can."""
    found = survey([Confinement(mounts=(Mount(path, path),))])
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


def _git_problem(sandbox: Confinement, source: Source, found: Survey) -> str | None:
    link, checkout = source.git, Path(source.real)
    if not (sandbox.has_clone or linked.is_worktree(checkout)):
        return None
    common = link.common if link else checkout / ".git"
    if source.git_problem:
        return source.git_problem
    if sandbox.has_clone and (common / "objects/info/alternates").is_file():
        return "is a shared clone, whose history lies elsewhere. Name a whole checkout."
    if link is None:
        return None
    problem = _place(_source(str(common)), found)
    if sandbox.has_clone and link.own != common and (common / "reftable").exists():
        problem = "keeps its refs in a reftable, which cannot be split. Name the main checkout."
    elif not sandbox.has_clone:
        problem = problem or _obstacle(sandbox, link, found)
    return problem and f"has its git data in {str(common)!a}, which {problem}"


def _obstacle(sandbox: Confinement, link: Link, found: Survey) -> str | None:
    if _holds(link.common, link.checkout):
        return "would show the other worktrees too. Use mode: clone."
    for needed in found.for_git(sandbox, "" if system.NAME == "macos" else "/workspace"):
        try:
            is_taken = any(overlap(destination(needed.dest), each.dest) for each in sandbox.mounts)
        except KeylessError:
            is_taken = True
        if is_taken:
            return f"needs the path {needed.dest!a} in the sandbox, where that cannot be mounted. Use mode: clone."
    return None
