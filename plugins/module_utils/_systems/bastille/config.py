"""Where Bastille keeps things on this host."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path

from ..._base import files
from ..._base.commands import find_program, run
from ..._base.errors import KeylessError
from ..zfs import datasets

CONFIG_FILE = Path("/usr/local/etc/bastille/bastille.conf")
_DIRECTORIES = ("jailsdir", "releasesdir", "templatesdir", "logsdir")
_KEYS = (
    *_DIRECTORIES,
    *("zfs_enable", "zfs_zpool", "zfs_prefix", "zfs_options"),
    *("network_loopback", "network_shared", "network_pf_table", "resolv_conf", "tzdata"),
)


@dataclass(frozen=True)
class Config:
    version: str = ""
    jails: Path = Path("/usr/local/bastille/jails")
    releases: Path = Path("/usr/local/bastille/releases")
    templates: Path = Path("/usr/local/bastille/templates")
    logs: Path = Path("/var/log/bastille")
    #: The parent of the jails' datasets. None without ZFS.
    jails_dataset: str | None = None
    zfs_options: tuple[str, ...] = ()
    loopback: str = "bastille0"
    pf_table: str = "jails"
    resolv_conf: Path = Path("/etc/resolv.conf")
    timezone: str = ""

    def directory(self, name: str) -> Path:
        return self.jails / name

    def root(self, name: str) -> Path:
        return self.jails / name / "root"

    def dataset(self, name: str) -> str | None:
        return f"{self.jails_dataset}/{name}" if self.jails_dataset else None

    def console_log(self, name: str) -> Path:
        return self.logs / f"{name}_console.log"


def parse_version(script: str) -> str:
    """The version in the text of the bastille program. A build from git has a commit there."""
    found = re.search(r"""^BASTILLE_VERSION=["']?([\w.-]*)""", script, re.MULTILINE)
    version = found[1] if found else ""
    if re.match(r"0\.[0-9]", version):
        raise KeylessError(f"Bastille {version} is too old: 1.0 or later is needed. Run `pkg upgrade bastille`.")
    return version


def is_set_up() -> bool:
    return find_program("bastille") is not None and CONFIG_FILE.exists()


def read() -> Config:
    program = find_program("bastille")
    if program is None:
        raise KeylessError("Bastille is not installed. On FreeBSD, run `pkg install bastille`.")
    version = parse_version(files.read_text(Path(program)) or "")
    if not CONFIG_FILE.is_file():
        raise KeylessError(f"{CONFIG_FILE} is missing. Copy bastille.conf.sample to it, or run `bastille setup`.")
    # The file is a shell script whose values refer to one another.
    script = '. "$1" >&2; printf "%s\\n" ' + " ".join(f'"$bastille_{key}"' for key in _KEYS)
    values = dict(zip(_KEYS, run(["sh", "-c", script, "sh", str(CONFIG_FILE)]).stdout.split("\n")))
    altroot, jails_dataset = "", None
    if values["zfs_enable"].lower() in ("yes", "true", "on", "1"):
        pool, pools = values["zfs_zpool"].partition("/")[0], datasets.pools()
        if pool not in pools:
            raise KeylessError(f"bastille_zfs_zpool in {CONFIG_FILE} is {pool!r}, and no such pool is imported.")
        altroot, jails_dataset = pools[pool], f"{values['zfs_zpool']}/{values['zfs_prefix']}/jails"
    for key in _DIRECTORIES:
        if not re.fullmatch(r"(/+[\w.+-]+)+/*", values[key]):
            raise KeylessError(f"bastille_{key} in {CONFIG_FILE} must be a plain absolute path, not {values[key]!r}.")
    # The kernel reports mounts and jails by their real paths.
    jails, releases, templates, logs = (Path(os.path.realpath(altroot + values[key])) for key in _DIRECTORIES)
    return Config(
        version=version,
        jails=jails,
        releases=releases,
        templates=templates,
        logs=logs,
        jails_dataset=jails_dataset,
        zfs_options=tuple(values["zfs_options"].split()),
        loopback=values["network_loopback"] or values["network_shared"] or "bastille0",
        pf_table=values["network_pf_table"] or "jails",
        resolv_conf=Path(values["resolv_conf"] or "/etc/resolv.conf"),
        timezone=values["tzdata"],
    )
