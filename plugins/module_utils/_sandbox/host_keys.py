"""The keys of the SSH servers that workspaces are cloned from. The first is remembered, and another is refused."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections.abc import Iterator
from pathlib import Path

from .._base import files, roots, trees
from .._base.commands import run
from .._base.errors import KeylessError

DIRECTORY = roots.STATE / "ssh"
# In OpenSSH's own format, so that ssh-keygen can edit it.
_NAME = "known_hosts"


@contextlib.contextmanager
def checked(scratch: Path, owner: tuple[int, int], warnings: list[str]) -> Iterator[list[str]]:
    """Options for an ssh that `owner` runs. It gets a copy of the keys, and what it adds to that is kept."""
    known = files.read_text(DIRECTORY / _NAME) or ""
    known += "\n" if known and not known.endswith("\n") else ""
    files.write(files.Entry(scratch / _NAME, known, 0o600, *owner))
    settings = ("StrictHostKeyChecking=accept-new", f'UserKnownHostsFile="{scratch / _NAME}"', "CheckHostIP=no")
    try:
        yield [word for setting in settings for word in ("-o", setting)]
    except KeylessError as error:
        # A clone that fails later has met the server all the same.
        raise KeylessError("\n".join([str(error), *_learn(scratch, known)])) from error
    warnings += _learn(scratch, known)


def _learn(scratch: Path, known: str) -> Iterator[str]:
    now = (trees.read_file(scratch, _NAME, len(known) + (1 << 20)) or b"").decode("utf-8", "surrogateescape")
    for line in sorted(set(now.splitlines()) - set(known.splitlines())):
        _remember(line)
        fingerprint = run(["ssh-keygen", "-l", "-f", "-"], stdin=f"{line}\n").stdout.partition(" ")[2].strip()
        yield (
            f"This host had not met the git server before, and now trusts its key: {fingerprint}. "
            "Compare that with the one that the server's owner publishes."
        )


def _remember(line: str) -> None:
    files.write_all(files.outdated([files.directory(DIRECTORY, 0o700)]))
    # One write at the end, since two clones may run at once. An editor may have left no newline there.
    with open(DIRECTORY / _NAME, "ab+") as file:
        file.seek(max(file.tell() - 1, 0))
        file.write((b"" if file.read() in (b"", b"\n") else b"\n") + os.fsencode(line) + b"\n")


def refusal(output: str) -> KeylessError | None:
    """Advice in place of ssh's own, which names the copy."""
    server = re.search(r"Host key for (\S+) has changed", output)
    offered = re.search(r"SHA256:[\w+/]+", output)
    holder = re.search(r"Offending \S+ key in (/\S*etc/ssh/\S+):\d+", output)
    if not server or not offered:
        return None
    forget = shlex.join(["ssh-keygen", "-f", holder[1] if holder else str(DIRECTORY / _NAME), "-R", server[1]])
    return KeylessError(
        f"The SSH key of {server[1]} is not the one that this host knows, so nothing was cloned. Someone may be posing "
        f"as the server. If its owner confirms the new key, {offered[0]}, run `sudo {forget}` here, and try again."
    )
