"""Recognise a Python environment, of venv or conda, and tell its files from a project's."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath

from .._base import trees

#: A directory of such a name holds nothing else.
USUAL_NAMES = (".venv", "venv")
_MARKS = ("pyvenv.cfg", "conda-meta/history")
_OWN = re.compile(
    r"pyvenv\.cfg|conda-meta|CACHEDIR\.TAG|(lib|lib64|include|include/site)/(python|pypy)[0-9.]+t?"
    r"|bin/((python|pypy)[0-9.]*t?|\U0001d70bthon|(de)?[Aa]ctivate(\.(bat|csh|fish|nu|ps1)|_this\.py)?|pydoc\.bat)"
)
_IGNORES_ALL = re.compile(rb"(#.*\n)*\*\s*")
_LARGEST_RECORD = 64 << 20


def is_one(directory: Path) -> bool:
    return any(os.path.lexists(directory / mark) for mark in _MARKS)


def among_other_files(directory: Path) -> Callable[[PurePosixPath], bool] | None:
    """If it holds more than the environment, a test for the environment's own paths. A project can have bin and lib."""
    if directory.name in USUAL_NAMES:
        return None
    of_conda = _installed_by_conda(directory)
    # A script's first lines name the environment's Python by its whole path, which may be an earlier one.
    script = re.compile(rb"#!(/bin/sh\n'''exec' )?.*/%s/bin/(python|pypy)" % re.escape(os.fsencode(directory.name)))

    def is_own(path: PurePosixPath) -> bool:
        name = str(path)
        if _OWN.fullmatch(name) or name in of_conda or (name == "lib64" and (directory / name).is_symlink()):
            return True
        if name == ".gitignore":
            return bool(_IGNORES_ALL.fullmatch(trees.read_file(directory, name) or b""))
        return str(path.parent) == "bin" and bool(script.match(trees.read_file(directory, name, 4096) or b""))

    others = trees.walk_whole(directory, lambda node: is_own(PurePosixPath(node.path)))
    return is_own if any(not node.is_directory for node in others) else None


def _installed_by_conda(directory: Path) -> set[str]:
    found: set[str] = set()
    for record in directory.glob("conda-meta/*.json"):
        with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
            found.update(
                json.loads(trees.read_file(directory, f"conda-meta/{record.name}", _LARGEST_RECORD) or b"")["files"]
            )
    return found
