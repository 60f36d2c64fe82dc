"""Accounts in the Mac's local directory: hidden, with no password, shell or home."""

from __future__ import annotations

import grp
import pwd

from ..._base.commands import run, wait_until
from ..._base.errors import KeylessError

# macOS takes more of the numbers below 500 with each release, and gives people those from 501.
_NUMBERS = range(7000, 8000)
_NOT_FOUND = "eDSRecordNotFound"


def create(name: str, mark: str) -> None:
    """Also completes an account that an interrupted run left half made."""
    for record in (f"/Groups/{name}", f"/Users/{name}"):
        if _real_name(record) not in (None, mark):
            raise KeylessError(f"{record} exists and was not made by this collection. Rename or remove it.")
    taken = {user.pw_uid for user in pwd.getpwall()} | {one.gr_gid for one in grp.getgrall() if one.gr_name != name}
    number = next((str(number) for number in _NUMBERS if number not in taken), None)
    if number is None:
        raise KeylessError(f"No account number from {_NUMBERS[0]} to {_NUMBERS[-1]} is free for {name}.")
    common = {"RealName": mark, "Password": "*", "PrimaryGroupID": number}
    # The number comes last: without one, the record is not yet an account.
    user = {**common, "UserShell": "/usr/bin/false", "NFSHomeDirectory": "/var/empty", "IsHidden": "1"}
    for record, attributes in ((f"/Groups/{name}", common), (f"/Users/{name}", {**user, "UniqueID": number})):
        for key, value in attributes.items():
            run(["dscl", ".", "-create", record, key, value])
    _await(name, exists=True)


def delete(name: str, mark: str) -> None:
    for record in (f"/Groups/{name}", f"/Users/{name}"):
        if _real_name(record) == mark:
            run(["dscl", ".", "-delete", record])
    _await(name, exists=False)


def _real_name(record: str) -> str | None:
    result = run(["dscl", ".", "-read", record, "RealName"], check=False)
    if _NOT_FOUND in result.stdout + result.stderr:
        return None
    if result.returncode != 0:
        raise KeylessError(f"dscl cannot read {record}: {result.stderr.strip()}")
    return result.stdout.partition("RealName:")[2].strip()


def _await(name: str, *, exists: bool) -> None:
    def is_known() -> bool:
        try:
            return bool(pwd.getpwnam(name))
        except KeyError:
            return False

    run(["dscacheutil", "-flushcache"])
    if not wait_until(lambda: is_known() == exists, 30):
        raise KeylessError(
            f"dscl succeeded, yet the account {name} is {'missing' if exists else 'still there'}. "
            "Give Full Disk Access to the terminal, or to remote users, and run again."
        )
