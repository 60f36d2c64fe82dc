"""Start and stop exactly one jail, with the base tools. Callers hold the host lock."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from ..._base import files, trees
from ..._base.commands import run
from ..._base.errors import KeylessError
from . import host, jailconf, kernel, limits, mounts, network
from .config import Config
from .spec import check_name

START_SECONDS = 900
STOP_SECONDS = 120


def start(name: str, config: Config, own_check: Callable[[str], None] | None = None) -> None:
    """Start a stopped jail. Its checks and limits are in its jail.conf, so they apply to every way of starting.

    `own_check` runs in place of those checks, and raises where they would fail.
    """
    jail = host.require(config, check_name(name))
    if _is_running(name, config):
        return
    directory, text = config.directory(name), jail.latest["jail.conf"]
    _unmount_all(name, config)
    _promote_pending(name, config)
    make_mount_points(name, jail.latest["fstab"], config)
    config.logs.mkdir(parents=True, exist_ok=True)
    _admit_to_table(text, config)
    try:
        if own_check:
            own_check(name)
        _jail(name, "-c", config, START_SECONDS, jailconf.with_section(text, "checks", []) if own_check else "")
        if name not in kernel.running():
            raise KeylessError("It started and ended at once, because nothing keeps running in it.")
        # jail.conf sets the limits of our jails. Those of other jails, and rules of other kinds, are only here.
        hooks = jailconf.sections(text).get("limits", [""])[0]
        extra = [rule for rule in _lines(jail.files["rctl.conf"]) if rule not in hooks]
        if extra:
            run(["rctl", "-a", *extra])
        for cpus in _lines(files.read_text(directory / "cpuset.conf")):
            run(["cpuset", "-l", cpus, "-j", name])
        for redirect in _lines(files.read_text(directory / "rdr.conf")):
            run(["bastille", "rdr", name, *redirect.split()])
    except KeylessError as error:
        with contextlib.suppress(KeylessError):
            stop(name, config, graceful=False)
        raise KeylessError(f"It did not start. {error} Its own output is in {config.console_log(name)}.") from error


def stop(name: str, config: Config, *, graceful: bool = True) -> None:
    """Stop a jail, whatever its shutdown scripts do. Without `graceful` they do not run, and it ends at once."""
    text = host.require(config, check_name(name)).files["jail.conf"]
    running = _is_running(name, config)
    if running and graceful:
        with contextlib.suppress(KeylessError):
            _jail(name, "-r", config, STOP_SECONDS)
    if running and name in kernel.running():
        run(["jail", "-R", name])
        if name in kernel.running():
            raise KeylessError(f"The jail {name} is still running after `jail -R`.")
        for interface, family, address in network.aliases(text):
            run(["ifconfig", interface, family, address, "-alias"], check=False)
    for _interface, _family, address in network.aliases(text):
        _pfctl("-t", config.pf_table, "-T", "delete", address)
    if (config.directory(name) / "rdr.conf").exists():
        _pfctl("-a", f"rdr/{name}", "-F", "nat")
        _pfctl("-a", f"bastille/{name}", "-F", "rules")
    clean_up(name, config)
    _promote_pending(name, config)


def clean_up(name: str, config: Config) -> None:
    """Remove the mounts, link and limits that a stopped jail has left, going by what the kernel holds."""
    _unmount_all(name, config)
    if network.host_interface(name) in kernel.interfaces():
        run(["ifconfig", network.host_interface(name), "destroy"])
    # It fails if there is no rule, or no accounting.
    run(["rctl", "-r", f"jail:{name}"], check=False)


def set_limits(name: str, wanted: Mapping[str, int], live: Mapping[str, int]) -> None:
    """Change the limits in force. A new rule replaces the old one, so no limit is lifted on the way."""
    changed = {resource: amount for resource, amount in wanted.items() if live.get(resource) != amount}
    if changed:
        run(["rctl", "-a", *limits.rules(name, changed)])
    # The kernel keeps a second throttle beside the first.
    stale = {
        resource: amount
        for resource, amount in live.items()
        if resource not in wanted or (resource in changed and "throttle" in limits.rule(name, resource, amount))
    }
    if stale:
        run(["rctl", "-r", *limits.rules(name, stale)])


def make_mount_points(name: str, fstab: str, config: Config, covered: Iterable[str] = ()) -> None:
    """A mount point inside another mount belongs to that mount's source, so it is never created."""
    root, outer = config.root(name), list(covered)
    for entry in mounts.parse_fstab(fstab):
        if mounts.is_below(entry.path, root) and not any(mounts.is_within(entry.path, each) for each in outer):
            is_file = entry.type == "nullfs" and os.path.isfile(entry.source)
            make_mount_point(root, entry.path[len(str(root)) :], is_file=is_file)
        outer.append(entry.path)


def make_mount_point(root: Path, path: str, *, is_file: bool = False) -> None:
    with trees.unless_gone(), trees.parent_of(root, path, create=True) as (parent, name):
        with contextlib.suppress(FileExistsError):
            if is_file:
                os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_NOFOLLOW, 0o644, dir_fd=parent))
            else:
                os.mkdir(name, 0o755, dir_fd=parent)
        if (stat.S_ISREG if is_file else stat.S_ISDIR)(os.lstat(name, dir_fd=parent).st_mode):
            return
    raise KeylessError(
        f"{path} cannot be a mount point: in {root}, part of it is a link or a file of the wrong kind. "
        "Choose another path, or remove that from inside the jail."
    )


def _is_running(name: str, config: Config) -> bool:
    running = kernel.running().get(name)
    if running and running.path != str(config.root(name)):
        raise KeylessError(f"The running jail {name} is at {running.path}, and Bastille does not manage it.")
    return running is not None


def _jail(name: str, action: str, config: Config, seconds: int, text: str = "") -> None:
    """`text` is read in place of its jail.conf."""
    # In a session of its own, so that nothing in the jail inherits the operator's terminal.
    command = ["jail", "-f", "-" if text else str(config.directory(name) / "jail.conf"), action, name]
    run(command, stdin=text, timeout=seconds, start_new_session=True, cwd="/")


def _unmount_all(name: str, config: Config) -> None:
    for each in reversed(kernel.mounted()):
        if mounts.is_below(each.path, config.root(name)) and each.type != "zfs":
            # umount finds this name in the mount table, and so resolves no path in the jail.
            run(["umount", "-f", each.path])


def _promote_pending(name: str, config: Config) -> None:
    pending = config.directory(name) / host.PENDING
    for file in host.STAGED:
        if (pending / file).exists():
            os.replace(pending / file, config.directory(name) / file)
    files.remove(pending)


def _admit_to_table(text: str, config: Config) -> None:
    """As Bastille does, put each address that is not on a local network in the table that its pf.conf translates."""
    for _interface, family, address in network.aliases(text):
        if "gateway" in run(["route", "-n", "get", f"-{family}", address], check=False).stdout:
            _pfctl("-t", config.pf_table, "-T", "add", address)


def _pfctl(*arguments: str) -> None:
    """Bastille's own table and anchors are optional, as pf itself is."""
    if os.path.exists("/dev/pf"):
        run(["pfctl", "-q", *arguments], check=False)


def _lines(text: str | None) -> list[str]:
    return [line.strip() for line in (text or "").splitlines() if line.strip() and not line.startswith("#")]
