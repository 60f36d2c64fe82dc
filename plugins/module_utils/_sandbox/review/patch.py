"""The selected changes as a patch for `git apply`. Nothing of the sandbox's own repository is run."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO

from ..._base import trees
from ..._base.errors import KeylessError
from ..backend import Change
from . import scratch_git
from .checkout import whole
from .selection import LARGEST_FILE, Selection

# `git apply` reads no more.
_LARGEST_PATCH = 1023 << 20
_SHORTEST_SECRET = 8
_HEADER = re.compile(rb"diff --git a/(.+) b/\1\n")


def searchable(secrets: Mapping[str, str]) -> dict[str, bytes]:
    return {name: value.strip().encode() for name, value in secrets.items() if len(value.strip()) >= _SHORTEST_SECRET}


def write(selection: Selection, secrets: Mapping[str, str], output: IO[bytes]) -> int:
    """Returns the number of files in which git sees a change. After an error, `output` is of no use."""
    values = searchable(secrets)
    # git does not see that a renamed link is gone, and refuses a directory in its place.
    apart = selection.forms.never_renamed | {each.path for each in selection.changes if each.type == "link"}
    count = 0
    for renames, is_apart in (("--no-renames", True), ("--find-renames", False)):
        changes = [each for each in selection.changes if (each.path in apart) == is_apart]
        if changes:
            with scratch_git.repository(selection.is_sha256) as scratch, tempfile.TemporaryFile() as draft:
                stream = (piece for side in ("old", "new") for piece in _commit(side, selection, changes, values))
                scratch.run(["-c", "core.ignoreCase=false", "fast-import", "--quiet"], stream)
                scratch.run(["diff-tree", "-r", "--patch", "--binary", renames, "old", "new"], stdout=draft)
                draft.seek(0)
                output.writelines(map(_readable_by_git, draft))
                count += scratch.run(["diff-tree", "-r", "--name-only", "-z", "old", "new"]).count(b"\0")
    if output.tell() >= _LARGEST_PATCH:
        raise KeylessError("The patch would be 1G or more, which git refuses. Have git ignore the largest files.")
    return count


def _readable_by_git(line: bytes) -> bytes:
    """git cannot read its own header for a file in a directory whose name ends in a space, unless that is quoted."""
    header = _HEADER.fullmatch(line)
    return b'diff --git "a/%s" "b/%s"\n' % (header[1], header[1]) if header and b" /" in line else line


def _commit(
    side: str, selection: Selection, changes: Sequence[Change], secrets: Mapping[str, bytes]
) -> Iterator[bytes]:
    """In the language of git fast-import."""
    top_for, forms, absent, remedy = {
        "old": (
            selection.before.top_for,
            selection.forms.old,
            "added",
            "It does so in the snapshot: name an older one.",
        ),
        "new": (whole(selection.now), selection.forms.new, "removed", "Take it out of that file."),
    }[side]
    yield b"commit refs/heads/%s\ncommitter keyless <keyless@keyless.invalid> 0 +0000\ndata 0\n" % side.encode()
    for file in (each for each in changes if each.change != absent):
        mode, content = _read(top_for(file.path), file)
        content = forms.get(file.path, content)
        for name in (name for name, value in secrets.items() if value in content):
            raise KeylessError(f"{file.path!a} holds the secret {name}, so no patch was made. {remedy}")
        quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(selection.prefix + file.path))
        yield b'M %s inline "%s"\ndata %d\n' % (mode, quoted, len(content))
        yield content
        yield b"\n"


def _read(top: Path, file: Change) -> tuple[bytes, bytes]:
    if file.type == "link":
        return b"120000", os.fsencode(trees.read_link(top, file.path))
    with trees.open_file(top, file.path) as opened:
        status = os.fstat(opened.fileno())
        if status.st_size > LARGEST_FILE:
            raise trees.Moving(file.path)
        return b"100755" if status.st_mode & 0o100 else b"100644", opened.read(status.st_size)
