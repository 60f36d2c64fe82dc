"""The state of all of a host's jails, read in a fixed number of commands and without entering any."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._base import files, roots, state
from ..._base.errors import KeylessError
from ..zfs import datasets
from ..zfs.datasets import Dataset
from . import config as configuration
from . import kernel, mounts
from .config import Config
from .kernel import Running
from .mounts import Mounted

RECORD_FORMAT = state.of_keys("name", "owner", "release")
JOURNAL_FORMAT = state.of_keys()
RECORD = "keyless.json"
#: jail.conf is last, because a jail exists once that file does.
FILES = (RECORD, "settings.conf", "tags", "rctl.conf", "fstab", "jail.conf")
#: Holds the jail.conf and fstab of a running jail's next start. Its stop needs those that it started with.
PENDING = "pending"
STAGED = ("fstab", "jail.conf")


@dataclass(frozen=True)
class Existing:
    """The host-side files of one jail. A missing file is an empty one."""

    files: Mapping[str, str]
    pending: Mapping[str, str] = field(default_factory=dict)
    record: Mapping[str, Any] = field(default_factory=dict)

    @property
    def latest(self) -> dict[str, str]:
        return {**dict.fromkeys(FILES, ""), **self.files, **self.pending}

    @property
    def owner(self) -> str | None:
        return self.record.get("owner")


@dataclass(frozen=True)
class Host:
    config: Config
    jails: Mapping[str, Existing] = field(default_factory=dict)
    running: Mapping[str, Running] = field(default_factory=dict)
    #: None if the kernel does no resource accounting.
    limits: Mapping[str, Mapping[str, int]] | None = None
    mounted: tuple[Mounted, ...] = ()
    datasets: Mapping[str, Dataset] = field(default_factory=dict)
    interfaces: frozenset[str] = frozenset()
    #: The patch level of each bootstrapped release.
    releases: Mapping[str, str] = field(default_factory=dict)
    #: Every name in the jails directory.
    occupied: frozenset[str] = frozenset()
    #: The jails that an interrupted run was creating or destroying.
    unfinished: frozenset[str] = frozenset()

    def dataset(self, name: str, below: str = "") -> Dataset | None:
        return self.datasets.get(f"{self.config.dataset(name)}{below}")

    def has_remains(self, name: str) -> bool:
        """A directory or a dataset, but no jail."""
        return name not in self.jails and (name in self.occupied or self.dataset(name) is not None)

    def base(self, name: str) -> str | None:
        """The release directory that a thin jail mounts."""
        entries = mounts.parse_fstab(self.jails[name].latest["fstab"])
        return next((each.source for each in entries if each.path.endswith(f"/root{mounts.BASE}")), None)

    def release(self, name: str) -> str | None:
        base = self.base(name)
        if base:
            return Path(base).name
        found = re.search(r"""^\s*osrelease\s*=\s*["']?([\w.-]+)""", self.jails[name].latest["jail.conf"], re.MULTILINE)
        return self.jails[name].record.get("release") or (re.sub(r"-p[0-9]+$", "", found[1]) if found else None)

    def clone_from(self, name: str) -> str | None:
        root = self.dataset(name, "/root")
        if root is None or root.origin is None:
            return None
        found = re.fullmatch(rf"{re.escape(str(self.config.jails_dataset))}/([^/]+)/root(@.*)", root.origin)
        return found[1] + found[2] if found else root.origin


def journal(name: str) -> Path:
    """Exists while the jail is being created or destroyed."""
    return roots.STATE / "jails" / f"{name}.unfinished"


def observe(config: Config | None = None) -> Host:
    config = config or configuration.read()
    occupied = frozenset(os.listdir(config.jails) if config.jails.exists() else ())
    return Host(
        config=config,
        jails={name: jail for name in sorted(occupied) if (jail := read_jail(config, name))},
        running=kernel.running(),
        limits=kernel.live_limits(),
        mounted=tuple(kernel.mounted()),
        datasets=datasets.read([config.jails_dataset] if config.jails_dataset else []),
        interfaces=kernel.interfaces(),
        releases={path.parent.name: _patch_level(path.parent) for path in config.releases.glob("*/COPYRIGHT")},
        occupied=occupied,
        unfinished=frozenset(path.stem for path in journal("any").parent.glob("*.unfinished")),
    )


def read_jail(config: Config, name: str) -> Existing | None:
    directory = config.directory(name)
    if not (directory / "jail.conf").is_file():
        return None
    record = RECORD_FORMAT.load(directory / RECORD) or {}
    return Existing(
        files={file: files.read_text(directory / file) or "" for file in FILES},
        pending={file: text for file in STAGED if (text := files.read_text(directory / PENDING / file)) is not None},
        # `bastille clone` copies the record, and the copy is not the owner's jail.
        record=record if record.get("name") == name else {},
    )


def require(config: Config, name: str) -> Existing:
    jail = read_jail(config, name)
    if jail is None:
        raise KeylessError(f"There is no jail {name} in {config.jails}.")
    return jail


def _patch_level(release: Path) -> str:
    script = files.read_text(release / "bin" / "freebsd-version") or ""
    found = re.search(r'^USERLAND_VERSION="([\w.-]+)"', script, re.MULTILINE)
    return found[1] if found else release.name
