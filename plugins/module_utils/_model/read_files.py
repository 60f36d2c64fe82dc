"""The fields that bring files into a sandbox: `workspace` and `mounts`."""

from __future__ import annotations

import re
from pathlib import PurePosixPath
from typing import Any

from .._base.errors import KeylessError
from . import exclusions, values
from .reader import Field
from .sandbox import Mount, Workspace

# On Linux, each takes a descriptor and some arguments of bubblewrap at every start.
MAX_MOUNTS = 500
#: A path keeps this beginning until login_home.py replaces it.
IN_HOME = "~/"
_GIT_URL = re.compile(r"(https?|ssh|git)://[^-\s]\S*|[\w.][\w.-]*@[\w.][\w.-]*:\S+")
# The sandbox's own system lies here. A mount below the workspace or the home would follow the agent's links.
_TAKEN = (
    *("/bin", "/dev", "/etc", "/lib", "/lib32", "/lib64", "/proc", "/run", "/sbin", "/sys", "/usr"),
    *("/opt/keyless", "/home/agent", "/workspace"),
)


def read_workspace(field: Field) -> Workspace:
    field = field.mapping(("src", "mode", "exclude"), shorthand="src")
    source = field["src"].read(_source)
    mode: Any = field["mode"].read(values.one_of(("clone", "ro", "rw")), "clone")
    if source and mode != "clone" and not source.startswith(("/", IN_HOME)):
        field["mode"].complain(f"a git URL cannot be mounted {mode}. Use mode: clone, or a directory.")
    if field["src"].is_empty and mode != "clone":
        field["src"].complain(f"mode {mode} needs a directory. Add one.")
    exclude = field["exclude"].each(_pattern, split=False)
    if exclude and mode != "clone":
        field["exclude"].complain(f"mode {mode} shows the whole directory. Use mode: clone, or write exclude: [].")
    return Workspace(source, mode) if field["exclude"].is_empty else Workspace(source, mode, exclusions.as_own(exclude))


def _source(value: object) -> str:
    text = values.location(value)
    if re.match(r"https?://[^/]*@|\w+://[^/@]*:[^/]*@", text, re.IGNORECASE):
        raise KeylessError("the URL holds a user name or a password. Take that out, and declare GIT_TOKEN in secrets.")
    if _GIT_URL.fullmatch(text):
        return text
    return _host_path(text.removeprefix("file://"))


def _host_path(value: object) -> str:
    text = values.location(value)
    if not text.startswith("~"):
        return values.absolute_path(text)
    if ".." in text.split("/") or not (text == "~" or text.startswith(IN_HOME)):
        raise KeylessError(f"{text!r} is not in the home of the account that Ansible logs in as. Write the whole path.")
    if (below := values.absolute_path(f"/{text[1:]}")) == "/":
        raise KeylessError("it is a whole home directory, with its keys. Name a project directory in it.")
    return f"~{below}"


def _pattern(value: object) -> str:
    text = values.line(value)
    if text.startswith("!") or "," in text:
        raise KeylessError(f"{text!r} is not one plain pattern. List each on its own; '!' and braces do not work.")
    return text


def read_mounts(field: Field) -> tuple[Mount, ...]:
    mounts: list[Mount] = []
    items = field.items()
    if len(items) > MAX_MOUNTS:
        field.complain(f"it has {len(items)} entries. Keep to {MAX_MOUNTS}, or mount a directory above them.")
        return ()
    for item in items:
        mount = item.mapping(("src", "dest", "mode"), shorthand="src")
        source = mount["src"].require(_host_path, "/srv/docs")
        mode: Any = mount["mode"].read(values.one_of(("ro", "rw")), "ro")
        if mount["dest"].is_empty:
            dest = source if source and source.startswith(IN_HOME) else mount["dest"].holding(source).read(destination)
        else:
            dest = mount["dest"].read(destination)
        if source and dest:
            for other in mounts:
                if overlap(dest, other.dest):
                    mount["dest"].complain(f"{dest!r} overlaps the mount at {other.dest!r}. Choose another dest.")
            mounts.append(Mount(source, dest, mode))
    return tuple(mounts)


def destination(value: object) -> str:
    path = values.absolute_path(value)
    if path == "/tmp" or any(overlap(path, taken) for taken in _TAKEN):
        raise KeylessError(f"{path!r} overlaps the sandbox's own files. Set dest to a place such as /mnt/docs.")
    if re.search(r"[][*?]", path):
        raise KeylessError(f"{path!r} would be read as a pattern. Set dest to a path without *, ? and brackets.")
    return path


def overlap(one: str, other: str) -> bool:
    return PurePosixPath(one).is_relative_to(other) or PurePosixPath(other).is_relative_to(one)
