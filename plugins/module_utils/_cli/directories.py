"""The copy that belongs to a user's directory, for `keyless here` and `keyless task .`."""

from __future__ import annotations

import contextlib
import hashlib
import os
import pwd
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .._backends.choice import for_this_host
from .._base import files, progress, readers, roots
from .._base.display import printable
from .._base.errors import KeylessError
from .._base.readers import Reader
from .._gate import register
from .._gate.register import Copy
from .._model.read_files import overlap
from .._model.sandbox import Sandbox
from .._sandbox import drift, preparation, sources, templates
from .._sandbox.backend import Backend
from .._sandbox.copying import making, places
from .._sandbox.tasks import recycling
from .output import remark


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


def copy_for(directory: str | os.PathLike[str], template: str | None, *, is_worked_in: bool = False) -> str:
    """The name of the caller's copy of that directory, or of the git project around it. It is made at first use.

    Unless it `is_worked_in`, tasks only begin from it, and so no work has to be got back from it.
    """
    backend, reader = for_this_host(), readers.of(caller_uid())
    project = _project_of(os.fspath(directory), reader)
    key = hashlib.sha256(ascii((reader.uid, project)).encode()).hexdigest()
    with contextlib.ExitStack() as alone:
        with progress.step("Waiting for this directory's sandbox"):
            alone.enter_context(files.locked(roots.RUN / "locks" / f"directory+{key}"))
        copy = _existing(project, reader, template)
        if copy and copy.stage == "made":
            _remark_on(backend, copy)
            return copy.name
        if copy:
            # An interrupted command has left it, so it holds no work.
            making.remove(backend, copy.name, _tell)
        _require_fit(backend, project, reader)
        name = _make(backend, project, reader, _template(template or (copy.template if copy else None)))
    if is_worked_in:
        _tell(_way_back(name, project))
    return name


def _copies_of(directory: str, reader: Reader) -> list[Copy]:
    return [each for each in register.every() if (each.directory, each.reader) == (directory, reader.uid)]


def _project_of(directory: str, reader: Reader) -> str:
    with reader.acting():
        real = Path(os.path.realpath(directory))
    if _copies_of(str(real), reader):
        return str(real)
    if os.path.abspath(directory) != str(real):
        # A sandbox may have made one of the links on the way.
        _refuse(directory, sources.refusal_to_copy(os.path.abspath(directory), reader))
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


def _template(name: str | None) -> Sandbox:
    stored = templates.load()
    names = [each.name for each in stored.templates]
    if not names:
        raise KeylessError(
            "No sandbox on this host allows copies. Add `copies: 4` to one in the inventory, and run site.yml."
        )
    if name is None:
        names = [each.name for each in stored.templates if each.state == "present"] or names
        if len(names) > 1:
            raise KeylessError(f"Several sandboxes allow copies: {', '.join(names)}. Choose with --from {names[0]}.")
    elif name not in stored.host.names:
        raise KeylessError(f"No sandbox {name!r} is declared on this host. These allow copies: {', '.join(names)}.")
    return stored.template(name or names[0])


def _refuse(directory: str, reason: str | None) -> None:
    if reason:
        raise KeylessError(f"No sandbox was made: {directory!r} {reason}")


def _require_fit(backend: Backend, project: str, reader: Reader) -> None:
    _refuse(project, sources.refusal_to_copy(project, reader))
    # A jail's files lie outside the collection's own directories.
    for name in backend.with_files():
        work = backend.work(name)
        if any(overlap(project, os.path.realpath(each)) for each in (work.top, work.workspace)):
            _refuse(project, f"overlaps the files of the sandbox {name}. Name a project directory.")


def _make(backend: Backend, project: str, reader: Reader, template: Sandbox) -> str:
    name, said, failures = _attempt(backend, project, reader, template, is_bare=False)
    own_project = template.workspace.src
    if failures and own_project and os.path.realpath(own_project) != project:
        # Otherwise no task could begin from it, and it would fail every run of the playbook.
        _tell_all(failures)
        _tell(f"The setup and services of {template.name} are for {own_project!r}, so this copy goes without them.")
        making.remove(backend, name, _tell)
        name, said, failures = _attempt(backend, project, reader, template, is_bare=True)
    _tell(f"Made {name} from {template.name}, with a copy of {project!r}. Your own files stay as they are.")
    if template.mounts:
        mounts = ", ".join(f"{each.src!r} ({each.mode})" for each in template.mounts)
        _tell(f"It also has the mounts of {template.name}: {mounts}.")
    _tell_all([*said, *failures])
    return name


def _attempt(
    backend: Backend, project: str, reader: Reader, template: Sandbox, is_bare: bool
) -> tuple[str, list[str], list[str]]:
    """The new copy's name, the warnings about it, and what has failed inside it."""
    name, warnings = places.new_name(backend, template.name), list[str]()
    copy = replace(making.of_directory(name, template.name, project, reader.uid), is_bare=is_bare)
    recycling.claim(backend, copy, _tell)
    try:
        with progress.step(f"Making {name}"):
            return name, warnings, making.make(backend, name, warnings.append)
    except (KeylessError, OSError):
        _tell_all(warnings)
        raise


def _way_back(name: str, project: str) -> str:
    commits = f", or `git fetch keyless::{name}` for its commits" if os.path.lexists(Path(project, ".git")) else ""
    return f"To get the work back: `keyless export {name} | git apply`{commits}."


def _remark_on(backend: Backend, copy: Copy) -> None:
    name = copy.name
    if notice := preparation.unfinished_notice(backend.settings.find(name).sandbox):
        _tell(notice)
    if drift.has_changed(name, backend.work(name)):
        _tell(
            f"{copy.source!r} has changed since {name} got its copy. `keyless reset {name} --refresh` copies it anew."
        )


def _tell(text: str) -> None:
    remark(printable(text, keep="\n\\"))


def _tell_all(texts: Sequence[str]) -> None:
    for text in texts:
        _tell(text)
