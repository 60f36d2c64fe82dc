"""Read the files that `home` lists, on the controller."""

from __future__ import annotations

import base64
import os
import posixpath
import stat
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ...module_utils._base import roots
from ...module_utils._base.errors import KeylessError
from ...module_utils._model import values
from ...module_utils._model.reader import Field
from ...module_utils._model.sandbox import Brought, HomeEntry, Sandbox
from ...module_utils._sandbox.own_files import MAX_BYTES
from ...module_utils._sandbox.own_wiring import parse_settings
from . import credentials

MAX_FILES = 5000
# The collection's own, which no merge could keep whole.
_TAKEN = {".m2/settings.xml": "Maven"}
# Room for the suffix of the agent's copy.
_LONGEST_NAME = values.LONGEST_NAME - 20


class Reader:
    """For the sandboxes of one host, which often list the same files."""

    def __init__(self, sandboxes: Sequence[Sandbox], keys: Collection[str]) -> None:
        shared = (each.src for sandbox in sandboxes for each in sandbox.shared() if each.mode == "rw" and each.src)
        self._writable = [os.path.realpath(os.path.expanduser(path)) for path in (*shared, str(roots.STATE))]
        self._keys = keys
        self._files: dict[tuple[Path, str], Brought] = {}

    def with_files(self, field: Field, sandbox: Sandbox) -> Sandbox:
        brought: dict[str, Brought] = {}
        room = MAX_BYTES
        listed = [Path(os.path.realpath(os.path.expanduser(entry.src))) for entry in sandbox.home]
        for entry in sandbox.home:
            try:
                for source, dest, status in self._walk(*_ends(entry), listed, ()):
                    room -= status.st_size
                    if room < 0 or len(brought) >= MAX_FILES:
                        raise KeylessError(
                            f"with {entry.src} it has over {MAX_FILES:,} files or {MAX_BYTES >> 20} MiB. "
                            "List less, or use `mounts`."
                        )
                    if file := field.holding(dest).read(lambda _dest: self._read(source, dest, status)):  # noqa: B023
                        brought[dest] = file
            except KeylessError as error:
                field.complain(str(error))
            except OSError as error:
                field.complain(f"{error.filename!r} cannot be read on the controller: {error.strerror}.")
        for problem in _misfits(sandbox, brought):
            field.complain(problem)
        return replace(sandbox, brought=brought)

    def _walk(
        self, source: Path, dest: str, listed: Sequence[Path], above: tuple[Path, ...]
    ) -> Iterator[tuple[Path, str, os.stat_result]]:
        """A listed path may be a link, as dotfiles often are. A link below one may be an agent's."""
        status, real = source.stat(), source.resolve()
        for step in _steps(source):
            for tree in (tree for tree in self._writable if step.is_relative_to(tree)):
                raise KeylessError(
                    f"{str(source)!r} lies in or leads through {tree!r}, where a sandbox can write. "
                    "It could put a link to any of your files there. Keep it elsewhere."
                )
        is_listed = any(real.is_relative_to(top) and ".git" not in real.relative_to(top).parts for top in listed)
        if not is_listed and not _is_stowed(source, real):
            raise KeylessError(
                f"{str(source)!r} is a link to {str(real)!r}, which `home` does not list, and an agent could have "
                f"made it. If it is yours, also list {{src: {str(source)!r}, dest: {dest!r}}}. "
                "For many such links, list the directory that they lead to in place of theirs, with a dest."
            )
        if stat.S_ISREG(status.st_mode):
            yield source, dest, status
        elif not stat.S_ISDIR(status.st_mode):
            raise KeylessError(f"{str(source)!r} is neither a file nor a directory. List the files beside it.")
        elif real in above:
            raise KeylessError(f"{str(source)!r} leads back to a directory above it. Remove that link.")
        else:
            for name in sorted(set(os.listdir(source)) - {".git"}):
                yield from self._walk(source / name, posixpath.normpath(f"{dest}/{name}"), listed, (*above, real))

    def _read(self, source: Path, dest: str, status: os.stat_result) -> Brought:
        if (source, dest) not in self._files:
            shown, names = repr(str(source)), (dest, *map(str, _steps(source)))
            if not dest.isprintable() or any(len(name.encode()) > _LONGEST_NAME for name in dest.split("/")):
                raise KeylessError(f"{shown} has a name that is too long, or is not plain UTF-8 text. Rename it.")
            if any(map(credentials.is_known_place, (dest, str(source), str(source.resolve())))):
                raise KeylessError(f"{shown} is a credential file, and a sandbox holds none. List only the others.")
            content = source.read_bytes()
            if found := credentials.found_in(content, (dest, names[-1]), self._keys):
                raise KeylessError(
                    f"{shown} holds {found}. List a copy without it. A token that the agent may read goes in `secrets`."
                    f" If a setting only looks like one, put the comment `{credentials.HARMLESS}` on its line."
                )
            self._files[source, dest] = Brought(base64.b64encode(content).decode(), bool(status.st_mode & 0o100))
        return self._files[source, dest]


def _ends(entry: HomeEntry) -> tuple[Path, str]:
    source, home = Path(entry.src).expanduser(), Path.home()
    if entry.dest:
        into = entry.dest.endswith("/") and not source.is_dir()
        return source, posixpath.normpath(entry.dest + source.name * into)
    plain = Path(os.path.normpath(source))
    if home not in plain.parents:
        raise KeylessError(f"{entry.src!r} is not in your home, so say where it goes: {{src: ..., dest: ...}}.")
    return source, str(plain.relative_to(home))


def _is_stowed(source: Path, real: Path) -> bool:
    """As with stow, ~/a/b is really ~/.../a/b. Such a link can reach only another copy of what is listed."""
    home, plain = Path.home(), Path(os.path.normpath(source))
    if home not in plain.parents or home.resolve() not in real.parents:
        return False
    # `stow --dotfiles` keeps .a as dot-a.
    kept = "/" + str(real.relative_to(home.resolve()))
    return any(each.endswith(f"/{plain.relative_to(home)}") for each in (kept, kept.replace("/dot-", "/.")))


def _steps(path: Path) -> Iterator[Path]:
    """Every place on the way to a path that exists, through all its links. The last one is the file itself."""
    here, pending = Path("/"), list(reversed(path.parts))
    while pending:
        step = Path(os.path.normpath(here / pending.pop()))
        yield step
        if step.is_symlink():
            pending += reversed(step.readlink().parts)
        else:
            here = step


def _misfits(sandbox: Sandbox, brought: dict[str, Brought]) -> Iterator[str]:
    directories = {str(parent) for path in brought for parent in PurePosixPath(path).parents}
    for path in sorted(directories & brought.keys()):
        yield f"{path!r} would be both a file and a directory. Choose another dest."
    for path in sorted(_TAKEN.keys() & brought.keys()):
        yield f"{path!r} is what shows {_TAKEN[path]} the way to the gate. Choose another dest."
    for each in sandbox.components:
        as_json = {*each.wiring_settings, *(path for path, seed in each.home_files.items() if isinstance(seed, dict))}
        for path in sorted(as_json & brought.keys()):
            if parse_settings(base64.b64decode(brought[path].base64)) is None:
                yield f"the file for {path!r} is not a JSON object in UTF-8, which the {each.title} needs. Mend it."
