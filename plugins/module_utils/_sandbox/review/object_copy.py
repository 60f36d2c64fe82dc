"""A sandbox's git objects in a scratch repository, without the settings and hooks that lay beside them."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence

from ..._base import trees
from ..._base.errors import KeylessError
from . import scratch_git
from .compare import chunks
from .git_state import OBJECT_FILE, OBJECT_NAME, GitDirectory
from .scratch_git import Repository

_LEFT_FREE = 256 << 20


@contextlib.contextmanager
def of(directories: Sequence[GitDirectory]) -> Iterator[Repository]:
    """An object need not be what its name says: git checks that only when it takes in a pack."""
    with scratch_git.repository(directories[0].is_sha256) as scratch:
        for git in directories:
            for name in object_files(git):
                if not (scratch.top / ".git" / name).exists():
                    _copy(git, name, scratch)
        ends = (commit for git in directories for commit in re.findall(OBJECT_NAME, git.text("shallow")))
        if lines := [f"{commit}\n".encode() for commit in ends]:
            scratch.put(".git/shallow", lines)
        yield scratch


@contextlib.contextmanager
def on_top_of(known: Repository, is_sha256: bool, git: GitDirectory | None = None) -> Iterator[Repository]:
    """It borrows the objects of `known`, and has those of `git` besides. Nothing that it takes in reaches `known`."""
    with scratch_git.repository(is_sha256) as scratch:
        scratch.put(".git/objects/info/alternates", [os.fsencode(f"{known.top}/.git/objects\n")])
        if (ends := known.top / ".git/shallow").exists():
            scratch.put(".git/shallow", [ends.read_bytes()])
        if git:
            for name in object_files(git):
                if not (known.top / ".git" / name).exists():
                    _copy(git, name, scratch)
        yield scratch


def object_files(git: GitDirectory) -> list[str]:
    return list(filter(OBJECT_FILE.fullmatch, (f"objects/{each}" for each in git.listing("objects", 1))))


def _copy(git: GitDirectory, name: str, scratch: Repository) -> None:
    path = f"{git.path}/{name}"
    with contextlib.suppress(trees.Moving):
        with trees.open_file(git.top, path) as file:
            status = os.fstat(file.fileno())
        # A file with holes costs the sandbox nothing, and its copy could fill the host's disk.
        if status.st_size > shutil.disk_usage(scratch.top).free - _LEFT_FREE:
            raise KeylessError(f"{scratch.top.parent} has no room for a copy of {path[:200]!a}.")
        scratch.put(f".git/{name}", chunks(git.top, path, status.st_size))


def upload(git: GitDirectory) -> None:
    """Answer a fetch on the standard streams."""
    with of([git]) as scratch:
        refs = {ref: at for ref, at in git.refs.items() if re.fullmatch(OBJECT_NAME, at) and re.fullmatch(r"\S+", ref)}
        scratch.put(".git/packed-refs", (os.fsencode(f"{at} {ref}\n") for ref, at in refs.items()))
        head = git.text("HEAD")
        if head.removeprefix("ref: ") in refs or re.fullmatch(OBJECT_NAME, head):
            scratch.put(".git/HEAD", [os.fsencode(f"{head}\n")])
        scratch.run(["upload-pack", "."], sys.stdin.fileno(), sys.stdout.buffer)


def upload_large_files(git: GitDirectory | None, names: Sequence[str]) -> None:
    """Print a pack with those that Git LFS has stored there."""
    with scratch_git.repository(bool(git and git.is_sha256)) as scratch:
        paths = [f"lfs/objects/{name[:2]}/{name[2:4]}/{name}" for name in names]
        if git:
            for path in paths:
                _copy(git, path, scratch)
        copied = (f".git/{path}\n".encode() for path in paths if (scratch.top / ".git" / path).exists())
        blobs = scratch.run(["hash-object", "-w", "--no-filters", "--stdin-paths"], copied)
        scratch.run(["pack-objects", "--quiet", "--stdout", "--window=0"], [blobs], sys.stdout.buffer)
