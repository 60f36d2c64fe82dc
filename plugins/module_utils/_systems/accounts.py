"""System accounts, marked as ours by their comment field."""

from __future__ import annotations

import pwd

from .._base import system
from .._base.commands import run
from .._base.errors import KeylessError
from .macos import directory

MARK = "keyless.sandbox"
#: Systems give these to no account or group, and they fit in a container's range. The next is FreeBSD's nogroup.
SPARE_IDS = range(65520, 65533)


def find(name: str) -> pwd.struct_passwd | None:
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        return None
    if account.pw_gecos != MARK:
        raise KeylessError(f"The account {name} exists and was not made by this collection. Rename or remove it.")
    return account


def ours() -> list[str]:
    return sorted({account.pw_name for account in pwd.getpwall() if account.pw_gecos == MARK})


def ensure(name: str) -> pwd.struct_passwd:
    if find(name) is None and system.NAME == "macos":
        directory.create(name, MARK)
    elif find(name) is None and system.NAME == "freebsd":
        run(["pw", "useradd", name, "-d", "/nonexistent", "-s", "/usr/sbin/nologin", "-c", MARK, "-w", "no"])
    elif find(name) is None:
        options = ["--system", "--user-group", "--no-create-home", "--home-dir", "/nonexistent"]
        run(["useradd", *options, "--shell", "/usr/sbin/nologin", "--comment", MARK, name])
    return pwd.getpwnam(name)


def remove(name: str) -> None:
    if find(name) is not None and system.NAME == "macos":
        directory.delete(name, MARK)
    elif find(name) is not None:
        run(["pw", "userdel", name] if system.NAME == "freebsd" else ["userdel", name])
