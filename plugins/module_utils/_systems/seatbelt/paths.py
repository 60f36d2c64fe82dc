"""Paths as the kernel sees them. A rule on any other spelling matches nothing, so a deny would fail open."""

from __future__ import annotations

import posixpath
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Optional

from ..._base.errors import KeylessError

ReadLink = Callable[[str], Optional[str]]

_DATA_VOLUME = "/System/Volumes/Data"
ROOT_LINKS = {"/etc": "/private/etc", "/home": f"{_DATA_VOLUME}/home", "/tmp": "/private/tmp", "/var": "/private/var"}
_FIRMLINKS = ("/Applications", "/Library", "/Users", "/Volumes", "/opt", "/private", "/usr/local")
_ALIASES = {
    name.lower(): target for name, target in {**ROOT_LINKS, **{_DATA_VOLUME + p: p for p in _FIRMLINKS}}.items()
}
_MOST_LINKS = 32


@dataclass(frozen=True)
class Resolved:
    real: str
    links: tuple[str, ...] = ()  # the symbolic links on the way, other than the system's own


def no_links(path: str) -> str | None:
    """The `ReadLink` for rendering away from the Mac, where local links mean nothing."""
    return None


def resolve(path: str, read_link: ReadLink) -> Resolved:
    real = "/"
    links: list[str] = []
    pending = path.split("/")
    while pending:
        part = pending.pop(0)
        if part in ("", "."):
            continue
        if part == "..":  # only from a link's target
            real = posixpath.dirname(real)
            continue
        real = join(real, part)
        if real.lower() in _ALIASES:
            real = _ALIASES[real.lower()]
            continue
        target = read_link(real)
        if target is not None:
            links.append(real)
            if len(links) > _MOST_LINKS:
                raise KeylessError(f"{path!r} leads into a loop of symbolic links.")
            real = "/" if target.startswith("/") else posixpath.dirname(real)
            pending = target.split("/") + pending
    return Resolved(real, tuple(links))


def join(directory: str, name: str) -> str:
    return f"{directory.rstrip('/')}/{name}"


def ancestors(paths: Iterable[str]) -> set[str]:
    return {str(above) for path in paths for above in PurePosixPath(path).parents}


def spellings(paths: Iterable[str]) -> set[str]:
    """APFS takes an accent composed or decomposed as the same name, and keeps the form that it was given first."""
    return {form for p in paths for form in (p, unicodedata.normalize("NFC", p), unicodedata.normalize("NFD", p))}


def within(path: str, trees: Iterable[str]) -> bool:
    """Whether `path` is one of `trees` or lies in one, compared as APFS compares names."""
    folded = _fold(path)
    return any(folded.startswith(_fold(tree)) for tree in trees)


def overlaps(path: str, trees: Iterable[str]) -> bool:
    return any(within(path, [tree]) or within(tree, [path]) for tree in trees)


def _fold(path: str) -> str:
    return unicodedata.normalize("NFD", join(path, "")).lower()
