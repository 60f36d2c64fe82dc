"""A jail's nullfs mounts, in its fstab and in the kernel."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from ..._base.errors import KeylessError
from .config import Config

#: Where a thin jail sees its release.
BASE = "/.bastille"
_SPACER = "/var/empty"


@dataclass(frozen=True)
class Mount:
    src: str
    #: As seen from inside the jail.
    dest: str
    mode: str = "ro"


@dataclass(frozen=True)
class Mounted:
    """A line of an fstab or of `mount -p`."""

    source: str
    path: str
    type: str
    options: tuple[str, ...]


def is_below(path: str | Path, top: str | Path) -> bool:
    return str(path).startswith(f"{str(top).rstrip('/')}/")


def is_within(path: str | Path, top: str | Path) -> bool:
    return str(path) == str(top) or is_below(path, top)


def parse(options: Iterable[Mapping[str, Any]]) -> tuple[Mount, ...]:
    found: dict[str, Mount] = {}
    for each in options:
        mount = Mount(_path(each["src"], "src"), _path(each["dest"], "dest"), each.get("mode") or "ro")
        if mount.dest == "/" or is_within(mount.dest, BASE) or is_within(mount.dest, "/dev"):
            raise KeylessError(f"mounts: the jail needs {mount.dest} for itself.")
        if mount.dest in found:
            raise KeylessError(f"mounts: {mount.dest} is listed twice.")
        found[mount.dest] = mount
    return ordered(found.values())


def ordered(mounts: Iterable[Mount]) -> tuple[Mount, ...]:
    """Each mount after the one that it lies in."""
    return tuple(sorted(mounts, key=lambda mount: mount.dest.split("/")))


def _path(text: str, key: str) -> str:
    # `mount -p` escapes nothing, so a name with blanks at its edge could not be read back.
    if not text.startswith("/") or ".." in text.split("/") or re.search(r"[\x00-\x1f\x7f]| /| $", text):
        raise KeylessError(
            f"mounts: {key} {text!r} must be an absolute path with no `..`, control character or blank ending a name."
        )
    return str(PurePosixPath("/" + text.lstrip("/")))


def parse_table(text: str) -> list[Mounted]:
    """The output of `mount -p`."""
    found = []
    for line in text.split("\n"):
        match = re.fullmatch(r"(.+?)[ \t]+(/.*?)[ \t]+(\S+)\t(\S+)[ \t]+[0-9]+ [0-9]+", line)
        if match:
            found.append(Mounted(match[1], match[2], match[3], tuple(match[4].split(","))))
        elif line:
            raise KeylessError(f"Unexpected output from `mount -p`: {line!r}")
    return found


def parse_fstab(text: str) -> list[Mounted]:
    rows = (line.partition("#")[0].split() for line in text.splitlines())
    return [
        Mounted(_unescape(row[0]), _unescape(row[1]), row[2], tuple("".join(row[3:4]).split(",")))
        for row in rows
        if len(row) >= 3
    ]


def declared(entries: Iterable[Mounted], name: str, config: Config) -> tuple[Mount, ...]:
    """The entries that the `mounts` option governs: nullfs in this jail, apart from what a thin jail is made of."""
    found = []
    for each in entries:
        if each.type == "nullfs" and is_below(each.path, config.root(name)):
            dest = str(PurePosixPath(each.path[len(str(config.root(name))) :]))
            if dest != BASE and not (dest == "/usr/ports" and is_below(each.source, config.releases)):
                found.append(Mount(each.source, dest, "ro" if "ro" in each.options else "rw"))
    covered = [mount.dest for mount in found if mount.src != _SPACER]
    return ordered(mount for mount in found if mount.src != _SPACER or mount.dest not in covered)


def in_fstab(text: str, name: str, config: Config) -> tuple[Mount, ...]:
    return declared(parse_fstab(text), name, config)


def _spaced(mounts: Sequence[Mount]) -> Iterator[Mount]:
    """nullfs cannot mount a directory on itself, as a read-only part of a tree asks. So an empty one goes between."""
    for index, mount in enumerate(mounts):
        outer = [each for each in mounts[:index] if is_within(mount.dest, each.dest)][-1:]
        if outer and mount.src == outer[0].src.rstrip("/") + mount.dest[len(outer[0].dest) :]:
            yield Mount(_SPACER, mount.dest)
        yield mount


def fstab_line(mount: Mount, root: Path) -> str:
    # Otherwise a socket of the host's in the tree can be connected to, even through a read-only mount.
    options = mount.mode if mount.dest == BASE else f"{mount.mode},nounixbypass"
    return f"{_escape(mount.src)} {_escape(f'{root}{mount.dest}')} nullfs {options} 0 0\n"


def with_mounts(text: str, mounts: Sequence[Mount], name: str, config: Config) -> str:
    """An fstab with exactly these mounts. Its other lines stay."""
    if in_fstab(text, name, config) == tuple(mounts):
        return text
    others = [f"{line}\n" for line in text.splitlines() if not in_fstab(line, name, config)]
    return "".join([*others, *(fstab_line(mount, config.root(name)) for mount in _spaced(mounts))])


def _escape(path: str) -> str:
    return re.sub(rb"[^\w/.+,:=@-]", lambda match: b"\\%03o" % match[0][0], path.encode()).decode()


def _unescape(field: str) -> str:
    raw = field.encode("utf-8", "surrogateescape")
    raw = re.sub(rb"\\([0-3][0-7]{2})", lambda match: bytes([int(match[1], 8)]), raw)
    return raw.decode("utf-8", "surrogateescape")
