"""The trees that a policy grants, resolved."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._base.errors import KeylessError
from . import baseline
from .paths import ROOT_LINKS, ReadLink, resolve, spellings, within
from .policy import Policy


@dataclass(frozen=True)
class Grants:
    readable: set[str]  # the writable trees too
    writable: set[str]
    projects: set[str]  # the trees of `write`, whose files are used outside the sandbox later
    sockets: set[str]
    links: set[str]  # symbolic links that lead to any of them
    homes: set[str]


def resolve_grants(policy: Policy, read_link: ReadLink) -> Grants:
    declared = (*policy.read, *policy.write, *policy.scratch, *policy.unix_sockets)
    resolved = {path: resolve(path, read_link) for path in declared}

    def real(*paths: str) -> set[str]:
        return spellings(resolved[path].real for path in paths)

    writable = real(*policy.write, *policy.scratch)
    for path, found in resolved.items():
        for link in found.links:
            if within(link, writable):
                raise KeylessError(
                    f"{path!r} goes through the symbolic link {link!r}, which lies where the sandbox can write. "
                    f"If you made that link, list its target {found.real!r} instead."
                )
    links = spellings(link for found in resolved.values() for link in found.links)
    if any(within(path, [ROOT_LINKS["/home"]]) for path in real(*declared)):
        links.add("/home")

    homes = [match[0] for p in (*real(*declared), *links) if (match := re.match("/users/[^/]+", p, re.IGNORECASE))]
    homes += ["/var/root", *([policy.home] if policy.home else [])]
    grants = Grants(
        readable=writable | real(*policy.read),
        writable=writable,
        projects=real(*policy.write),
        sockets=real(*policy.unix_sockets),
        links=links,
        homes=spellings(resolve(home, read_link).real for home in homes),
    )
    for directory in sorted(grants.sockets):
        _check_private(directory, grants)
    return grants


def _check_private(directory: str, grants: Grants) -> None:
    shared = (*baseline.SHARED_SOCKET_DIRECTORIES, *grants.homes, "/Users")
    if any(within(path, [directory]) for path in shared) or re.match(baseline.SHARED_SOCKETS, directory):
        raise KeylessError(
            f"unix_sockets: {directory!r} can hold other programs' sockets, such as ssh-agent's or Docker's. "
            "Name a directory of the sandbox's own."
        )
    if not within(directory, grants.writable):
        raise KeylessError(f"unix_sockets: {directory!r} must lie in a tree that `write` or `scratch` lists.")
