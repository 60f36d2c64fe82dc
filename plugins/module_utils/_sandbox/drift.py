"""Whether a clone's source has changed since it was copied."""

from __future__ import annotations

import hashlib
import os
import stat
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from .._base import readers, trees
from .._base.errors import KeylessError
from .._gate import register
from .._model.exclusions import is_excluded
from . import environments, linked
from .work import Work

# Tools write these by themselves, and they can hold most of the files. Every start would wait for them.
_GENERATED = (".git", ".DS_Store", "__pycache__", "node_modules", *environments.USUAL_NAMES)


def fingerprint(name: str, source: str | None, exclude: Sequence[str]) -> str:
    """Empty unless the source is a directory that can be read. A task's copy has none, and so starts sooner."""
    copy = register.load(name)
    if not (source and source.startswith("/")) or (copy and copy.directory is None):
        return ""
    try:
        with readers.of(copy.reader if copy else None).acting():
            return _of_directory(Path(os.path.realpath(source)), exclude)
    except (KeylessError, OSError):
        return ""


def has_changed(name: str, work: Work) -> bool:
    origin = work.origin()
    then = origin.source_fingerprint
    return bool(then) and then != fingerprint(name, origin.source, origin.exclude)


def _of_directory(top: Path, exclude: Sequence[str]) -> str:
    def skips(node: trees.Node) -> bool:
        if node.name in _GENERATED or is_excluded(PurePosixPath(node.path), node.is_directory, exclude):
            return True
        return node.is_directory and (trees.is_closed(node) or os.path.lexists(top / node.path / "CACHEDIR.TAG"))

    digest = hashlib.sha256()
    for path, status, _parent in trees.walk(top, skips):
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            digest.update(ascii((path, status.st_mode, status.st_size, status.st_mtime_ns)).encode())
    # It grows with each commit and each checkout.
    moves = top / (linked.named_by(top) or ".git") / "logs/HEAD"
    digest.update(ascii(os.path.exists(moves) and moves.stat().st_size).encode())
    return digest.hexdigest()
