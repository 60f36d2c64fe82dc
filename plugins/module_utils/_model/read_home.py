"""The field `home`, as it is typed. The controller reads the files that it names."""

from __future__ import annotations

import posixpath

from .._base.errors import KeylessError
from . import values
from .reader import Field
from .sandbox import HomeEntry


def read_home(field: Field) -> tuple[HomeEntry, ...]:
    entries = []
    for item in field.items():
        item = item.mapping(("src", "dest"), shorthand="src")
        source, dest = item["src"].require(_source, "~/.claude/CLAUDE.md"), item["dest"].read(_destination)
        if source and (dest or item["dest"].is_empty):
            entries.append(HomeEntry(source, dest))
    return tuple(entries)


def _source(value: object) -> str:
    text = values.location(value)
    if not text.startswith(("/", "~/")) or not text.strip("~/."):
        raise KeylessError(
            f"{text!r} does not name a file or a directory of the controller. "
            'Write it as ~/.claude/skills, /srv/dots or "{{ inventory_dir }}/dots".'
        )
    return text


def _destination(value: object) -> str:
    """A slash at its end stays, since it says that a file goes into that directory."""
    text = values.location(value)
    path = "./" if text == "~" else "./" + text[2:] if text.startswith("~/") else text
    if path.startswith(("/", "~")) or ".." in path.split("/"):
        raise KeylessError(f"{text!r} is not below the sandbox's home. Write it as .config/git/ignore.")
    normal = posixpath.normpath(path)
    return normal + "/" * (path.endswith("/") or normal == ".")
