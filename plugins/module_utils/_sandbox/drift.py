"""Whether the directory of `keyless here` has changed since it was copied."""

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


def fingerprint(name: str, exclude: Sequence[str]) -> str:
    """Empty unless it is a directory's own copy, and that directory can be read."""
    copy = register.load(name)
    if copy is None or copy.directory is None:
        return ""
    try:
        with readers.of(copy.reader).acting():
            return _of_directory(Path(copy.directory), exclude)
    except (KeylessError, OSError):
        return ""


def has_changed(name: str, work: Work) -> bool:
    origin = work.origin()
    return bool(origin.source_fingerprint) and origin.source_fingerprint != fingerprint(name, origin.exclude)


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
