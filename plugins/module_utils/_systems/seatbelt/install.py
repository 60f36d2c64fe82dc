"""Profiles on disk. All are rendered and compiled before any is replaced."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from ..._base import files
from ..._base.errors import KeylessError, prefixed
from . import host
from .paths import no_links
from .policy import Policy
from .render import HEADER, Profile, render


@dataclass(frozen=True)
class Plan:
    profiles: dict[Path, Profile]
    write: list[files.Entry]
    remove: list[Path]


def prepare(wanted: Mapping[Path, Policy | None], purge: Path | None = None) -> Plan:
    """Changes nothing. A policy of None removes that profile; `purge` removes our others in that directory."""
    on_mac = host.has_seatbelt()
    present = {path: policy for path, policy in wanted.items() if policy is not None}
    profiles = {}
    for path, policy in present.items():
        guarded = dataclasses.replace(policy, deny_write=(*policy.deny_write, str(path)))
        with prefixed(f"{path}:"):
            profiles[path] = render(guarded, host.read_link if on_mac else no_links)
    existing = [path for path in wanted if os.path.lexists(path)]
    for path in existing:
        if not _is_ours(path) and (path.is_symlink() or not path.is_file() or path.stat().st_size):
            raise KeylessError(f"{path} exists and is not a profile that this collection wrote. Move it away.")
    remove = [path for path in existing if path not in present]
    if purge is not None and purge.exists():
        unlisted = (path for path in sorted(purge.iterdir()) if path.suffix == ".sb" and _is_ours(path))
        remove += [path for path in unlisted if not any(path.samefile(listed) for listed in existing)]
    write = files.outdated(
        files.Entry(path, profile.text, 0o644, os.geteuid(), os.getegid()) for path, profile in profiles.items()
    )
    if on_mac:
        for entry in write:
            host.check_compiles(profiles[entry.path].text, str(entry.path))
    return Plan(profiles, write, remove)


def apply(plan: Plan) -> None:
    files.write_all(plan.write)
    for path in plan.remove:
        path.unlink()


def _is_ours(path: Path) -> bool:
    return not path.is_symlink() and path.is_file() and (files.read_text(path) or "").startswith(HEADER)
