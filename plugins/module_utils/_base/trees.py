"""Read directory trees that a sandbox may have shaped. Nothing here follows a symbolic link."""

from __future__ import annotations

import errno
import fnmatch
import hashlib
import os
import shutil
import stat
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from . import apfs, system
from .errors import KeylessError

_NO_LINK = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK


def open_exactly(path: str) -> int:
    """A descriptor for a path that had no link in it when it was declared, and must have none now."""
    descriptor = os.open("/", _NO_LINK)
    try:
        for part in PurePosixPath(path).parts[1:]:
            parent, descriptor = descriptor, os.open(part, _NO_LINK, dir_fd=descriptor)
            os.close(parent)
    except OSError as error:
        os.close(descriptor)
        cause = "it now leads through a symbolic link" if error.errno == errno.ELOOP else error.strerror
        raise KeylessError(f"{path} cannot be opened: {cause}. Put it back, or declare another path.") from error
    return descriptor


def is_excluded(relative: PurePosixPath, is_directory: bool, patterns: Sequence[str]) -> bool:
    """As in .gitignore: a pattern with a slash in it starts at the top, and one at its end means a directory."""
    if ".git" in relative.parts[:-1]:
        # Patterns do not reach into git's own files, but a credential store kept there never comes along.
        return relative.parent.name == ".git" and "credentials" in relative.name
    for pattern in patterns:
        if pattern.endswith("/") and not is_directory:
            continue
        wanted = pattern.rstrip("/").removeprefix("./")
        segments = wanted.lstrip("/").split("/") if "/" in wanted else ["**", wanted]
        if _matches(relative.parts, segments):
            return True
    return False


def excluded_by(path: str, patterns: Sequence[str]) -> str | None:
    """The first pattern that leaves out this file, or a directory above it."""
    file = PurePosixPath(path)
    steps = [step for step in (file, *file.parents) if step.parts]
    return next((one for one in patterns if any(is_excluded(step, step != file, [one]) for step in steps)), None)


def _matches(parts: Sequence[str], segments: Sequence[str]) -> bool:
    if not segments:
        return not parts
    if segments[0] == "**":
        return any(_matches(parts[skipped:], segments[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatch.fnmatchcase(_key(parts[0]), _key(segments[0])) and _matches(parts[1:], segments[1:])


def _key(name: str) -> str:
    """To a Mac, names that differ in case, or in how an accent is written, are the same."""
    return unicodedata.normalize("NFC", name).lower() if system.NAME == "macos" else name


def copy(source: str, target: Path, exclude: Sequence[str] | None) -> list[str]:
    """Copy files, directories and links into the directory `target`. Returns the excluded paths.

    Only None excludes nothing at all.
    """
    excluded: list[str] = []

    def copy_directory(descriptor: int, at: PurePosixPath) -> None:
        for name in sorted(os.listdir(descriptor)):
            try:
                copy_named(descriptor, at / name)
            except FileNotFoundError as error:
                # Whatever works in the source has just deleted it.
                if error.filename != name:
                    raise

    def copy_named(parent: int, relative: PurePosixPath) -> None:
        status = os.stat(relative.name, dir_fd=parent, follow_symlinks=False)
        if exclude is not None and is_excluded(relative, stat.S_ISDIR(status.st_mode), exclude):
            excluded.append(str(relative))
        elif stat.S_ISLNK(status.st_mode):
            os.symlink(os.readlink(relative.name, dir_fd=parent), target / relative)
            os.utime(target / relative, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
        elif stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode):
            child = os.open(relative.name, _NO_LINK, dir_fd=parent)
            try:
                copy_entry(child, relative)
            finally:
                os.close(child)

    def copy_entry(descriptor: int, relative: PurePosixPath) -> None:
        status, path = os.fstat(descriptor), target / relative
        if stat.S_ISDIR(status.st_mode):
            path.mkdir()
            copy_directory(descriptor, relative)
        elif not apfs.clone(descriptor, path):
            with open(descriptor, "rb", closefd=False) as original, path.open("xb") as duplicate:
                shutil.copyfileobj(original, duplicate)
        path.chmod(status.st_mode & 0o777)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))

    top = open_exactly(source)
    try:
        copy_directory(top, PurePosixPath())
    finally:
        os.close(top)
    return excluded


def entries(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    """Everything below `top`, by relative path and in a fixed order."""
    pending = [top]
    while pending:
        for path in sorted(pending.pop().iterdir()):
            status = path.lstat()
            if stat.S_ISDIR(status.st_mode):
                pending.append(path)
            yield str(path.relative_to(top)), status


def fingerprint(top: Path) -> str:
    digest = hashlib.sha256()
    for name, status in entries(top):
        # A mere `git status` rewrites the index. Anything staged shows as a new object.
        if name != ".git/index":
            detail = () if stat.S_ISDIR(status.st_mode) else (status.st_mode, status.st_size, status.st_mtime_ns)
            digest.update(ascii((name, *detail)).encode())
    return digest.hexdigest()


def holds_only(top: Path, expected: Mapping[str, str]) -> bool:
    """Whether each file below `top` is one of the expected ones, with that text."""
    return all(
        stat.S_ISDIR(status.st_mode)
        or (
            stat.S_ISREG(status.st_mode)
            and name in expected
            and status.st_size == len(expected[name].encode())
            and _read(top / name, status.st_size) == expected[name].encode()
        )
        for name, status in entries(top)
    )


def _read(path: Path, size: int) -> bytes:
    with open(open_exactly(os.path.join(os.path.realpath(path.parent), path.name)), "rb") as file:
        return file.read(size)
