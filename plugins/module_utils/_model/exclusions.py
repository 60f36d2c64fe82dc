"""What the patterns of `workspace.exclude` mean."""

from __future__ import annotations

import fnmatch
import unicodedata
from collections.abc import Sequence
from pathlib import PurePosixPath

from .._base import system
from .sandbox import Workspace


def is_excluded(relative: PurePosixPath, is_directory: bool, patterns: Sequence[str]) -> bool:
    """As in .gitignore: a pattern with a slash in it starts at the top, and one at its end means a directory."""
    if ".git" in relative.parts[:-1]:
        # Patterns do not reach into git's own files, but a credential store kept there never comes along.
        return relative.parent.name == ".git" and "credentials" in relative.name
    for pattern in patterns:
        if pattern.endswith("/") and not is_directory:
            continue
        wanted = pattern.rstrip("/").removeprefix("./")
        segments = wanted.lstrip("/").split("/") if "/" in wanted else ["**", wanted]
        if _matches(relative.parts, segments):
            return True
    return False


def spares_committed(patterns: Sequence[str]) -> bool:
    """The default list keeps only uncommitted content out. A list of the user's own keeps out whatever it names."""
    return tuple(patterns) == Workspace.exclude


def as_own(patterns: Sequence[str]) -> tuple[str, ...]:
    """Order has no meaning, so it can tell a list that repeats the default from the default, in every stored file."""
    return tuple(reversed(patterns) if spares_committed(patterns) else patterns)


def excluded_by(path: str, patterns: Sequence[str]) -> str | None:
    """The first pattern that leaves out this file, or a directory above it."""
    file = PurePosixPath(path)
    steps = [step for step in (file, *file.parents) if step.parts]
    return next((one for one in patterns if any(is_excluded(step, step != file, [one]) for step in steps)), None)


def _matches(parts: Sequence[str], segments: Sequence[str]) -> bool:
    if not segments:
        return not parts
    if segments[0] == "**":
        return any(_matches(parts[skipped:], segments[1:]) for skipped in range(len(parts) + 1))
    return bool(parts) and fnmatch.fnmatchcase(_key(parts[0]), _key(segments[0])) and _matches(parts[1:], segments[1:])


def _key(name: str) -> str:
    """To a Mac, names that differ in case, or in how an accent is written, are the same."""
    return unicodedata.normalize("NFC", name).lower() if system.NAME == "macos" else name
