"""Prepare a FreeBSD host for jails. What the operator has set up already is used as it is."""

from __future__ import annotations

import ipaddress
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..._base import files
from ..._base.changes import Run
from ..._base.commands import find_program
from ..._base.commands import run as execute
from ..._base.errors import KeylessError
from ..._base.files import Entry
from ..._model.host import JailSettings
from ..._systems import ifconfig
from ..._systems.bastille import config as bastille
from ..._systems.bastille import kernel
from ..._systems.freebsd import pkg, rcconf
from ..._systems.services.spec import HEADER
from ..._systems.zfs import datasets
from . import devd, guard, links

DEVFS_RULESET = 2130
# The `keyless` command starts python3, which stays when the minor version changes.
_PROGRAMS = ("bastille", "squid", "git", "tmux", "python3")
_MODULES = ("pf", "pflog", "nullfs", "if_epair")
_LINUX_RELEASE = "compat.linux.osrelease"
# Static Linux programs, such as Codex and Go's, carry no mark of their system. The brand 3 says Linux.
_LINUX_LINES = """\
    kldload -n linux64 linprocfs fdescfs || return
    [ "$(sysctl -n kern.elf64.fallback_brand)" != -1 ] || sysctl kern.elf64.fallback_brand=3 >/dev/null || return
"""
_DEVICES = ("null", "zero", "random", "urandom", "ptmx", "pts", "pts/*", "fd", "fd/*", "stdin", "stdout", "stderr")
_DEVFS_RULES = "".join(
    f"{100 * number} {rule}\n"
    for number, rule in enumerate(["hide", *(f"path {device} unhide" for device in _DEVICES)], start=1)
)
_LOADER = Path("/boot/loader.conf")
_RACCT = "kern.racct.enable"
_RC_SCRIPT = Path("/usr/local/etc/rc.d/keyless_host")
_RC_TEXT = """\
#!/bin/sh
{header}
# PROVIDE: keyless_host
# REQUIRE: netif
# BEFORE: pf NETWORKING
# KEYWORD: nojail

. /etc/rc.subr

name=keyless_host
desc="The interface and the devfs rules of keyless.sandbox's jails"
rcvar=keyless_host_enable
start_cmd=prepare
stop_cmd=:

prepare()
{{
    kldload -n {modules} || return
{linux}\
    ifconfig {interface} >/dev/null 2>&1 || ifconfig lo create name {interface} >/dev/null || return
    ifconfig {interface} inet {gate}/32 alias up || return
    [ -n "$(devfs rule -s {ruleset} show)" ] || devfs rule -s {ruleset} add - <<'END'
{rules}END
}}

load_rc_config $name
: ${{keyless_host_enable:=YES}}
run_rc_command "$1"
"""


def is_done() -> bool:
    return _RC_SCRIPT.exists()


def require(run: Run) -> None:
    """A dry run goes on, since it has not prepared the host."""
    if not is_done() and not run.check_mode:
        raise KeylessError("This host is not prepared for jails. Run site.yml, or the role host_bootstrap.")


def default_release() -> str:
    return re.sub(r"-p[0-9]+$", "", execute(["freebsd-version", "-u"]).stdout.strip())


def converge(settings: JailSettings, run: Run) -> bool:
    """Returns whether a reboot is due."""
    pkg.install_programs(_PROGRAMS, run)
    if find_program("bastille"):
        _bastille(settings, run)
    else:
        run.does("set up Bastille and fetch the release")
    _network_and_devices(settings.network, settings.linux_runtime is not None, run)
    devd.install(run)
    return _accounting(run)


def choose_pool(wanted: str, pools: Sequence[str]) -> str:
    if wanted and wanted not in pools:
        raise KeylessError(f"host_bootstrap_pool: there is no pool {wanted!r}. Choose from: {', '.join(pools)}.")
    if not pools:
        raise KeylessError("This host has no ZFS pool, and sandboxes need one. Create or import one.")
    if not wanted and len(pools) > 1:
        raise KeylessError(f"This host has several pools. Set host_bootstrap_pool to one of: {', '.join(pools)}.")
    return wanted or pools[0]


def _bastille(settings: JailSettings, run: Run) -> None:
    if not bastille.CONFIG_FILE.exists() and run.does(f"create {bastille.CONFIG_FILE}"):
        shutil.copyfile(f"{bastille.CONFIG_FILE}.sample", bastille.CONFIG_FILE)
    config = bastille.read() if bastille.CONFIG_FILE.exists() else bastille.Config()
    if config.jails_dataset is None:
        if any(config.jails.glob("*")) or any(config.releases.glob("*")):
            raise KeylessError(
                f"Bastille keeps jails or releases under {config.jails.parent} without ZFS, and turning ZFS on would "
                "hide them. Export the jails, empty that directory, and import them after this role has run."
            )
        pool = choose_pool(settings.pool, sorted(datasets.pools()))
        if run.does(f"put Bastille on the pool {pool}"):
            execute(["sysrc", "-f", str(bastille.CONFIG_FILE), "bastille_zfs_enable=YES", f"bastille_zfs_zpool={pool}"])
            config = bastille.read()
    elif settings.pool not in ("", config.jails_dataset.partition("/")[0]):
        raise KeylessError(f"host_bootstrap_pool: Bastille already uses {config.jails_dataset}. Remove the variable.")
    if not rcconf.is_on(rcconf.read("zfs_enable")["zfs_enable"]):
        rcconf.turn_on(["zfs_enable"], run)
    _release(settings.release or default_release(), settings.mirror, config, run)


def _release(release: str, mirror: str, config: bastille.Config, run: Run) -> None:
    # Bastille takes COPYRIGHT, which comes early in the archive, for the sign of a whole release.
    directory, last = config.releases / release, "usr/share/skel/dot.hushlogin"
    if (directory / "COPYRIGHT").exists():
        if not (directory / "var/empty").exists():
            raise KeylessError(f"{directory} is incomplete. Run `bastille destroy {release}`, and then this again.")
    elif run.does(f"fetch {release}"):
        url = f"file://{mirror}" if mirror.startswith("/") else mirror
        env = {"BASTILLE_URL_FREEBSD": url.rstrip("/") + "/"} if mirror else {}
        result = execute(["bastille", "bootstrap", release], env=env, check=False)
        if result.returncode != 0 or not (directory / "COPYRIGHT").exists() or not (directory / last).exists():
            raise KeylessError(
                f"Bastille could not fetch {release}: {result.stderr.strip()[-1000:]}\n"
                "host_bootstrap_mirror can name another server, or a directory."
            )


def _devfs_rules() -> str:
    return execute(["devfs", "rule", "-s", str(DEVFS_RULESET), "show"]).stdout


def _gate_aliases() -> list[str]:
    return [str(each.ip) for each in ifconfig.read().get(links.INTERFACE, ())]


def overlapping(network: str, interfaces: Mapping[str, Sequence[ipaddress.IPv4Interface]]) -> list[str]:
    """The host's networks that share addresses with the jails'."""
    others = (name for name in interfaces if name != links.INTERFACE and not name.startswith("e0a_"))
    found = ((name, each.network) for name in others for each in interfaces[name])
    return [f"{other} on {name}" for name, other in found if other.overlaps(ipaddress.IPv4Network(network))]


def _network_and_devices(network: str, linux: bool, run: Run) -> None:
    if linux and os.uname().machine not in ("amd64", "x86_64"):
        raise KeylessError(f"host_bootstrap_linux: the Linux builds are for amd64, and this is {os.uname().machine}.")
    for other in overlapping(network, ifconfig.read()):
        raise KeylessError(f"egress_firewall_network, {network}, overlaps {other}. Set it to a free network.")
    gate, devices = links.gate_address(network), _devfs_rules()
    words = {"modules": " ".join(_MODULES), "interface": links.INTERFACE, "gate": gate, "rules": _DEVFS_RULES}
    words["linux"] = _LINUX_LINES if linux else ""
    script = Entry(_RC_SCRIPT, _RC_TEXT.format(header=HEADER, ruleset=DEVFS_RULESET, **words), 0o555)
    if devices not in ("", _DEVFS_RULES):
        if not is_done():
            raise KeylessError(f"devfs ruleset {DEVFS_RULESET} is in use. Give yours another number.")
        if run.does(f"mend devfs ruleset {DEVFS_RULESET}"):
            execute(["devfs", "rule", "-s", str(DEVFS_RULESET), "delset"])
    outdated = files.outdated([script])
    run.diffs += files.diffs(outdated)
    is_ready = devices == _DEVFS_RULES and gate in _gate_aliases() and Path("/dev/pf").exists()
    is_ready = is_ready and (not linux or _LINUX_RELEASE in guard.read_settings([_LINUX_RELEASE]))
    if (outdated or not is_ready) and run.does("load kernel modules, and set up the interface and the devfs rules"):
        files.write_all(outdated)
        execute([str(_RC_SCRIPT), "onestart"])
        if _devfs_rules() != _DEVFS_RULES or gate not in _gate_aliases():
            raise KeylessError(f"{_RC_SCRIPT} succeeded, yet {links.INTERFACE} or the devfs rules are not as it says.")


def _accounting(run: Run) -> bool:
    live = guard.read_settings([_RACCT]).get(_RACCT)
    if live is None:
        raise KeylessError("This kernel has no resource accounting. Use GENERIC, or add the options RACCT and RCTL.")
    text = files.read_text(_LOADER) or ""
    stored = re.findall(rf'^\s*{re.escape(_RACCT)}\s*=\s*"?(\w*)', text, re.MULTILINE)
    if stored[-1:] != ["1"] and (stored or live != "1") and run.does(f"set {_RACCT} in {_LOADER}"):
        with _LOADER.open("a", encoding="utf-8") as file:
            file.write(("\n" if text[-1:] not in ("", "\n") else "") + f'{_RACCT}="1"\n')
    return live != "1"


def remove(run: Run) -> None:
    """Packages, Bastille's datasets, the release and resource accounting stay: other jails may rely on them."""
    if not is_done():
        return
    if links.load() is not None and not run.check_mode:
        raise KeylessError(
            "The sandboxes' firewall is still there. Remove it first, with egress_firewall_state=absent."
        )
    devd.remove(run)
    if run.does("remove the interface and the devfs rules"):
        if links.INTERFACE in kernel.interfaces():
            execute(["ifconfig", links.INTERFACE, "destroy"])
        if _devfs_rules():
            execute(["devfs", "rule", "-s", str(DEVFS_RULESET), "delset"])
        _RC_SCRIPT.unlink()
