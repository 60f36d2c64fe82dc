"""`~` in `workspace` and `mounts`: the home of the account that Ansible logs in as, which only the host can tell."""

from __future__ import annotations

import itertools
import posixpath
from collections.abc import Callable
from dataclasses import replace

from .._base.errors import KeylessError
from .host import Host
from .read_files import IN_HOME, destination, overlap
from .sandbox import Mount, Sandbox


def filled_in(host: Host, ask: Callable[[], str]) -> Host:
    """`ask` gives that home. It is called only if a path needs it."""
    named = (path for one in host.sandboxes for path in (one.workspace.src or "", *(each.src for each in one.mounts)))
    if not any(path.startswith(IN_HOME) for path in named):
        return host
    home = ask()
    if not home.startswith("/"):
        raise KeylessError(f"The account that Ansible logs in as has no home ({home!r}). Write ~ as a whole path.")
    return replace(host, sandboxes=tuple(_at(home, one) for one in host.sandboxes))


def _at(home: str, sandbox: Sandbox) -> Sandbox:
    def whole(path: str) -> str:
        return posixpath.normpath(posixpath.join(home, path[len(IN_HOME) :])) if path.startswith(IN_HOME) else path

    mounts = tuple(Mount(whole(each.src), whole(each.dest), each.mode) for each in sandbox.mounts)
    try:
        # One without a dest has only now been given its place.
        for one, other in itertools.combinations([destination(each.dest) for each in mounts], 2):
            if overlap(one, other):
                raise KeylessError(f"{other!r} overlaps the mount at {one!r}. Choose another dest.")
    except KeylessError as error:
        raise KeylessError(f"sandbox {sandbox.name!r}, mounts.dest: {error}") from error
    source = sandbox.workspace.src
    return replace(sandbox, workspace=replace(sandbox.workspace, src=source and whole(source)), mounts=mounts)
