"""Where Claude Code reads its settings, and the account that edits them."""

from __future__ import annotations

import contextlib
import os
import platform
import pwd
import stat
from collections.abc import Iterator
from pathlib import Path

from ..._base.errors import KeylessError

_MANAGED = {"Darwin": "/Library/Application Support/ClaudeCode", "Linux": "/etc/claude-code"}


def require_sandbox_support() -> None:
    if platform.system() not in _MANAGED:
        raise KeylessError(f"Claude Code has a sandbox on macOS and Linux only, and this is {platform.system()}.")


def managed_file() -> Path:
    """A fragment of our own, so that managed-settings.json stays with whoever manages it."""
    require_sandbox_support()
    return Path(_MANAGED[platform.system()], "managed-settings.d", "90-keyless.json")


def account(name: str | None) -> pwd.struct_passwd:
    try:
        return pwd.getpwnam(name) if name else pwd.getpwuid(os.geteuid())
    except KeyError:
        raise KeylessError(f"There is no account {name or os.geteuid()!r} on this host.") from None


def user_file(user: pwd.struct_passwd) -> Path:
    if not Path(user.pw_dir).is_dir():
        raise KeylessError(f"The home of {user.pw_name}, {user.pw_dir}, does not exist.")
    return Path(user.pw_dir, ".claude", "settings.json")


def owner_of_directory(path: Path) -> tuple[int, int]:
    """Who controls `path`: the owner of the first directory or link on the way that is not root's."""
    for step in [*reversed(path.parents), path]:
        with contextlib.suppress(FileNotFoundError):
            for status in (step.lstat(), step.stat()):
                if status.st_uid != 0 and not stat.S_ISREG(status.st_mode):
                    return status.st_uid, status.st_gid
    return 0, os.getegid()


@contextlib.contextmanager
def acting_as(uid: int, gid: int) -> Iterator[None]:
    """Root follows a user's symbolic links only with that user's rights."""
    if uid == os.geteuid():
        yield
        return
    if os.geteuid() != 0:
        raise KeylessError("Changing another account's settings needs root. Use `become`.")
    own_gid, own_groups = os.getegid(), os.getgroups()
    try:
        try:
            os.initgroups(pwd.getpwuid(uid).pw_name, gid)
        except KeyError:
            os.setgroups([gid])
        os.setegid(gid)
        os.seteuid(uid)
        yield
    finally:
        os.seteuid(0)
        os.setegid(own_gid)
        os.setgroups(own_groups[: os.sysconf("SC_NGROUPS_MAX")])  # macOS lists more than it can set
