"""Declared files and directories: find those that differ, show how, and write them atomically."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import grp
import os
import pwd
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from . import system
from .commands import run


class Entry(NamedTuple):
    """A file, or a directory if `text` is None. Its parent must not be writable by a sandbox."""

    path: Path
    text: str | None = None
    mode: int = 0o644
    owner: str | int = 0
    group: str | int = 0
    # Kept out of diffs: it holds a secret, or would only be noise.
    secret: bool = False

    def ids(self) -> tuple[int, int]:
        uid = self.owner if isinstance(self.owner, int) else pwd.getpwnam(self.owner).pw_uid
        gid = self.group if isinstance(self.group, int) else grp.getgrnam(self.group).gr_gid
        return uid, gid


def directory(path: Path, mode: int = 0o755, owner: str | int = 0, group: str | int = 0) -> Entry:
    return Entry(path, None, mode, owner, group)


def read_text(path: Path) -> str | None:
    try:
        return path.read_bytes().decode("utf-8", "surrogateescape")
    except FileNotFoundError:
        return None


def is_current(entry: Entry) -> bool:
    try:
        status, ids = entry.path.lstat(), entry.ids()
    except (FileNotFoundError, KeyError):
        return False
    if (status.st_uid, status.st_gid) != ids or stat.S_IMODE(status.st_mode) != entry.mode:
        return False
    return stat.S_ISDIR(status.st_mode) if entry.text is None else read_text(entry.path) == entry.text


def outdated(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not is_current(entry)]


def misowned(paths: Iterable[Path], owner: tuple[int, int]) -> list[Path]:
    return [path for path in paths if path.exists() and (path.stat().st_uid, path.stat().st_gid) != owner]


def diff(header: object, before: Any, after: Any) -> dict[str, Any]:
    """One record for Ansible's diff mode."""
    return {"before_header": str(header), "after_header": str(header), "before": before, "after": after}


def diffs(entries: Iterable[Entry]) -> list[dict[str, str]]:
    shown = (entry for entry in entries if entry.text is not None and not entry.secret)
    return [diff(entry.path, read_text(entry.path) or "", entry.text) for entry in shown]


def make_parents(path: Path) -> None:
    for parent in reversed(path.parents):
        if not parent.exists():
            parent.mkdir(exist_ok=True)
            parent.chmod(0o755)


def write(entry: Entry) -> None:
    make_parents(entry.path)
    if entry.text is None:
        entry.path.mkdir(mode=0o700, exist_ok=True)
        os.chown(entry.path, *entry.ids())
        entry.path.chmod(entry.mode)
        return
    import tempfile

    descriptor, temporary = tempfile.mkstemp(dir=entry.path.parent, prefix=f".{entry.path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            os.fchown(descriptor, *entry.ids())
            os.fchmod(descriptor, entry.mode)
            file.write(entry.text.encode("utf-8", "surrogateescape"))
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, entry.path)
    except BaseException:
        os.unlink(temporary)
        raise


def write_all(entries: Iterable[Entry]) -> None:
    for entry in entries:
        write(entry)


def unlock(tree: Path) -> None:
    """On a Mac, a file's owner can lock it, and then not even root can move or delete it."""
    if system.NAME == "macos":
        run(["chflags", "-R", "-P", "nouchg,nouappnd", str(tree)], check=False)


def remove(path: Path) -> None:
    """Delete a file or a tree, following no link."""
    if path.is_dir() and not path.is_symlink():
        import shutil

        try:
            shutil.rmtree(path)
        except (RecursionError, OSError) as error:
            # An agent can nest directories deeper than Python recurses or has descriptors, and can lock a file.
            if isinstance(error, OSError) and error.errno not in (errno.EMFILE, errno.EPERM):
                raise
            unlock(path)
            run(["rm", "-rf", "--", str(path)])
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def locked(path: Path, *, shared: bool = False, unless: bool = False, wait: bool = True) -> Iterator[None]:
    """`unless` is for check mode, which must not even make the lock's file. Without `wait`: BlockingIOError."""
    if unless:
        yield
        return
    make_parents(path)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)


def is_locked(path: Path) -> bool:
    with contextlib.suppress(FileNotFoundError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False
