"""The copy that belongs to a user's directory, for `keyless here` and `keyless task .`."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pwd
from pathlib import Path

from .._backends.choice import for_this_host
from .._base import files, progress, readers, roots
from .._base.errors import KeylessError
from .._base.readers import Reader
from .._gate import register
from .._gate.register import Copy
from .._sandbox import drift, preparation, sources
from .._sandbox.backend import Backend
from .output import remark_safely


def caller_uid() -> int:
    """Of whoever typed the command, also after sudo or doas."""
    if os.getuid() != 0:
        return os.getuid()
    by_sudo, by_doas = os.environ.get("SUDO_UID"), os.environ.get("DOAS_USER")
    try:
        named = {*([int(by_sudo)] if by_sudo else []), *([pwd.getpwnam(by_doas).pw_uid] if by_doas else [])}
    except (KeyError, ValueError):
        raise KeylessError("SUDO_UID or DOAS_USER names no user, so it is not known whose files to read.") from None
    # Each of the two programs may let the other's variable through.
    if len(named) > 1:
        raise KeylessError("SUDO_UID and DOAS_USER name different users. Unset the one that is left over.")
    return next(iter(named), 0)


def current() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        raise KeylessError("The current directory has been deleted. Change to a project's directory.") from None


def copy_for(directory: str | os.PathLike[str], template: str | None, *, is_worked_in: bool = False) -> str:
    """The name of the caller's copy of that directory, or of the git project around it. It is made at first use.

    Unless it `is_worked_in`, tasks only begin from it, and so the user needs no word about its files.
    """
    backend, reader = for_this_host(), readers.of(caller_uid())
    project = _project_of(os.fspath(directory), reader)
    key = hashlib.sha256(ascii((reader.uid, project)).encode()).hexdigest()
    with contextlib.ExitStack() as alone:
        with progress.step("Waiting for this directory's sandbox"):
            alone.enter_context(files.locked(roots.RUN / "locks" / f"directory+{key}"))
        copy = _existing(project, reader, template)
        if copy and copy.stage == "made":
            if is_worked_in:
                _remark_on(backend, copy)
            return copy.name
        # Late, so that later uses start sooner.
        from . import first_use

        name = first_use.make(backend, project, reader, template, leftover=copy)
    if is_worked_in:
        remark_safely(_way_back(name, project))
    return name


def _copies_of(directory: str, reader: Reader) -> list[Copy]:
    return [each for each in register.every() if (each.directory, each.reader) == (directory, reader.uid)]


def _project_of(directory: str, reader: Reader) -> str:
    with reader.acting():
        real = Path(os.path.realpath(directory))
    if _copies_of(str(real), reader):
        return str(real)
    named = os.path.abspath(directory)
    # A sandbox may have made one of the links on the way.
    if named != str(real) and (reason := sources.refusal_to_copy(named, reader)):
        raise KeylessError(f"{named!r} {reason}")
    with reader.acting():
        top = _top_of_repository(real, reader)
    # A home can be a repository of dotfiles.
    return str(real if top is None or sources.holds_a_home(str(top), reader) else top)


def _top_of_repository(directory: Path, reader: Reader) -> Path | None:
    """As git does, it stays on one file system. And a `.git` that a stranger has put in /tmp does not count."""
    with contextlib.suppress(OSError):
        start = directory.stat()
        for step in (directory, *directory.parents):
            if step.stat().st_dev != start.st_dev:
                break
            if os.path.isfile(step / ".git") or os.path.isfile(step / ".git/HEAD"):
                return step if (step / ".git").lstat().st_uid in (reader.uid, start.st_uid) else None
    return None


def _existing(project: str, reader: Reader, template: str | None) -> Copy | None:
    found = [each for each in _copies_of(project, reader) if template in (None, each.template)]
    if len(found) > 1:
        listing = ", ".join(f"{each.name} from {each.template}" for each in found)
        raise KeylessError(f"This directory has several sandboxes: {listing}. Choose with --from {found[0].template}.")
    return next(iter(found), None)


def _way_back(name: str, project: str) -> str:
    commits = f", or `git fetch keyless::{name}` for its commits" if os.path.lexists(Path(project, ".git")) else ""
    # In a subdirectory, git passes over the rest of a patch in silence.
    return f"To get the work back: `keyless export {name} | git apply` at the project's top{commits}."


def _remark_on(backend: Backend, copy: Copy) -> None:
    name = copy.name
    if notice := preparation.unfinished_notice(backend.settings.find(name).sandbox):
        remark_safely(notice)
    if drift.has_changed(name, backend.work(name)):
        remark_safely(
            f"{copy.source!r} has changed since {name} got its copy. `keyless reset {name} --refresh` copies it anew."
        )
