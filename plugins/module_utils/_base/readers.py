"""Read with a user's rights, in a process of root's. The kernel then decides at each open, so no check can go stale."""

from __future__ import annotations

import contextlib
import os
import pwd
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from . import trees
from .errors import KeylessError

T = TypeVar("T")


@dataclass(frozen=True)
class Reader:
    name: str
    uid: int
    #: The primary one first.
    groups: tuple[int, ...]
    #: The paths that `unless_refused` has passed over.
    refused: set[str] = field(default_factory=set, compare=False)

    @property
    def is_root(self) -> bool:
        return self.uid == 0

    @contextlib.contextmanager
    def acting(self) -> Iterator[None]:
        """It holds for every thread. The real uid stays root's, so start no program in the block."""
        if self.is_root or os.geteuid() == self.uid:
            yield
            return
        # A Mac lists more groups than a process can be given.
        most = os.sysconf("SC_NGROUPS_MAX")
        with contextlib.ExitStack() as back:
            back.callback(os.setegid, os.getegid())
            back.callback(os.setgroups, os.getgroups()[:most])
            back.callback(os.seteuid, os.geteuid())
            os.setgroups(self.groups[:most])
            os.setegid(self.groups[0])
            os.seteuid(self.uid)
            yield

    @contextlib.contextmanager
    def unless_refused(self, path: object) -> Iterator[None]:
        """For what one can do without. The block ends where `path` is refused, and that is noted."""
        try:
            with self.acting():
                yield
        except PermissionError:
            if self.is_root:
                raise
            self.refused.add(os.path.normpath(str(path)))

    def each(self, items: Iterator[T]) -> Iterator[T]:
        """Each is produced with the user's rights, and consumed with root's."""
        while True:
            with self.acting():
                try:
                    item = next(items)
                except StopIteration:
                    return
            yield item

    def open_exactly(self, path: str) -> int:
        """As `trees.open_exactly`, which alone would ask that the user may also list every directory above."""
        if self.is_root:
            return trees.open_exactly(path)
        try:
            with self.acting():
                descriptor = os.open(f"{path}/.", trees.NO_LINK)
        except OSError as error:
            raise KeylessError(f"{self.name} cannot read {path!r}: {error.strerror}.") from error
        with contextlib.ExitStack() as failing:
            failing.callback(os.close, descriptor)
            exact = trees.open_exactly(path)
            is_same = os.path.sameopenfile(descriptor, exact)
            os.close(exact)
            if not is_same:
                raise trees.Moving(path)
            failing.pop_all()
        return descriptor


ROOT = Reader("root", 0, (0,))


def of(uid: int | None) -> Reader:
    """With the groups that the account has now."""
    if not uid:
        return ROOT
    try:
        account = pwd.getpwuid(uid)
    except KeyError:
        raise KeylessError(f"The directory is read as the user {uid}, who has no account on this host.") from None
    groups = account.pw_gid, *os.getgrouplist(account.pw_name, account.pw_gid)
    return Reader(account.pw_name, uid, tuple(dict.fromkeys(groups)))
