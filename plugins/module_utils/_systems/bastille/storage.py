"""Create and destroy a jail's datasets and files."""

from __future__ import annotations

import os
import re
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from ..._base import files
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._base.files import Entry
from ..zfs import datasets
from . import kernel, lifecycle, mounts
from .config import Config
from .host import FILES, JOURNAL_FORMAT, PENDING, journal
from .spec import Jail

#: Part of a quota, set aside so that the host can still write the files of a jail that has filled the rest.
RESERVE = 8 << 20
_LINKED = (
    *("bin", "boot", "lib", "libexec", "rescue", "sbin"),
    *(f"usr/{name}" for name in ("bin", "include", "lib", "lib32", "libdata", "libexec", "sbin", "share", "src")),
)
_COPIED = (
    *(".cshrc", ".profile", "COPYRIGHT", "dev", "etc", "media", "mnt", "net", "proc", "root", "tmp", "var"),
    *("usr/obj", "usr/tests"),
)
_COPY = 'set -o pipefail; from=$1 to=$2; shift 2; tar -cf - -C "$from" "$@" | tar -xpf - --numeric-owner -C "$to"'
_RC_CONF = 'syslogd_flags="-ss"\nsendmail_enable="NONE"\ncron_flags="-J 60"\n'


def create(wanted: Jail, files: Mapping[str, str], config: Config) -> None:
    """Make the jail without starting it. The next run clears away whatever an interrupted one leaves."""
    name, dataset = wanted.name, config.dataset(wanted.name)
    _begin(name)
    if dataset is None:
        config.root(name).mkdir(parents=True)
    else:
        # At once, so that no interruption leaves a jail that can start without its quota.
        quota = [word for each in _quota_properties(wanted.quota) for word in ("-o", each)] if wanted.quota else []
        run(["zfs", "create", *config.zfs_options, *quota, dataset])
        if wanted.clone_from:
            source, _unused, snapshot = wanted.clone_from.partition("@")
            run(["zfs", "clone", f"{config.dataset(source)}/root@{snapshot}", f"{dataset}/root"])
        else:
            run(["zfs", "create", *config.zfs_options, f"{dataset}/root"])
        if not config.root(name).is_dir():
            raise KeylessError(f"{dataset}/root is not mounted at {config.root(name)}. Check its parents' mountpoint.")
    config.directory(name).chmod(0o700)
    if wanted.release:
        _populate(config.root(name), config.releases / wanted.release, config, thin=wanted.type != "thick")
    write_files(name, files, {}, config)
    journal(name).unlink()


def destroy(name: str, config: Config) -> None:
    """Delete a stopped jail. Whatever was mounted in it is unmounted first, and never deleted."""
    directory, dataset = config.directory(name), config.dataset(name)
    lifecycle.clean_up(name, config)
    existed = (directory / "jail.conf").exists()
    _begin(name)
    try:
        if dataset:
            datasets.destroy_tree(dataset, patience=_patience(name))
        for each in (each for each in kernel.mounted() if mounts.is_within(each.path, directory)):
            raise KeylessError(f"{directory} was not deleted, because {each.path} is still mounted.")
    except KeylessError:
        if existed:
            journal(name).unlink()
        raise
    if directory.exists():
        (directory / "jail.conf").unlink(missing_ok=True)
        if any(directory.iterdir()):
            run(["chflags", "-R", "-P", "-x", "0", str(directory)])
        run(["rm", "-r", "-f", "-x", str(directory)])
    log = config.console_log(name)
    if log.exists():
        log.rename(f"{log}-{time.strftime('%Y-%m-%d-%H%M%S')}")
    journal(name).unlink()


def move_away(name: str, target: str, config: Config) -> None:
    """Rename a stopped jail's datasets. What stays is the remains of a deletion, which `destroy` finishes."""
    lifecycle.clean_up(name, config)
    _begin(name)
    try:
        datasets.move_tree(str(config.dataset(name)), target, patience=_patience(name))
    except KeylessError:
        if (config.directory(name) / "jail.conf").exists():
            journal(name).unlink()
        raise


def _patience(name: str) -> int:
    """The seconds for which its root may stay busy."""
    return 120 if kernel.is_dying(name) else 3


def set_quota(name: str, quota: int, config: Config) -> None:
    """The quota is on the jail's top dataset, so it covers the root, the snapshots and any dataset beside the root."""
    run(["zfs", "set", *_quota_properties(quota), str(config.dataset(name))])


def _quota_properties(quota: int) -> list[str]:
    return [f"quota={quota or 'none'}", f"refreservation={RESERVE if quota else 'none'}"]


def write_files(name: str, texts: Mapping[str, str], pending: Mapping[str, str], config: Config) -> None:
    directory = config.directory(name)
    for file in FILES:
        if texts[file] or file == "fstab":
            files.write_all(files.outdated([Entry(directory / file, texts[file])]))
        else:
            (directory / file).unlink(missing_ok=True)
    if pending:
        files.write_all(Entry(directory / PENDING / file, text) for file, text in pending.items())
    else:
        files.remove(directory / PENDING)


def _begin(name: str) -> None:
    files.write(JOURNAL_FORMAT.entry(journal(name), {}))


def _populate(root: Path, release: Path, config: Config, *, thin: bool) -> None:
    """Fill an empty root from a release. Nothing has run in it yet, so the host may write there."""
    members = [each for each in _COPIED if (release / each).exists()] if thin else ["."]
    run(["sh", "-c", _COPY, "sh", str(release), str(root), *members])
    for directory in ("home", "usr/local", *((mounts.BASE[1:], ".template") if thin else ())):
        if not os.path.lexists(root / directory):
            (root / directory).mkdir(mode=0o755, parents=True)
    for link in _LINKED if thin else ():
        (root / link).symlink_to(f"{mounts.BASE}/{link}")
    etc = root / "etc"
    # A jail cannot set the clock, so adjkerntz would fail from cron.
    crontab = re.sub(r"^(?=[^#\n].*adjkerntz)", "#", files.read_text(etc / "crontab") or "", flags=re.MULTILINE)
    texts = {"crontab": crontab, "resolv.conf": files.read_text(config.resolv_conf) or ""}
    texts.update({file: text for file, text in (("fstab", ""), ("rc.conf", _RC_CONF)) if not (etc / file).exists()})
    files.write_all(Entry(etc / file, text) for file, text in texts.items())
    if not os.path.lexists(etc / "localtime"):
        if config.timezone:
            (etc / "localtime").symlink_to(f"/usr/share/zoneinfo/{config.timezone}")
        elif os.path.exists("/etc/localtime"):
            shutil.copyfile("/etc/localtime", etc / "localtime")
    run(["pw", "-R", str(root), "usermod", "root", "-h", "-"])
