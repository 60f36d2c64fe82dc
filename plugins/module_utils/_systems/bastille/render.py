"""The host-side files of a jail. Nothing here touches the host."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._base.errors import KeylessError
from . import jailconf, limits, mounts, network
from .config import Config
from .host import FILES, PENDING, RECORD, RECORD_FORMAT
from .jailconf import append, assign, with_section
from .mounts import Mount
from .network import Network
from .spec import Jail
from .templates import Template

_HOOKS = re.compile(r"exec\.(prepare|prestart|created|start|poststart|prestop|stop|poststop|release)")


def new_files(wanted: Jail, config: Config, release: str | None, base: str | None, osrelease: str) -> dict[str, str]:
    """A closed jail with Bastille's defaults. `base` is the release directory if the jail is thin."""
    name = wanted.name
    lines = [
        assign("enforce_statfs", "2"),
        assign("devfs_ruleset", "4"),
        assign("exec.clean"),
        assign("exec.consolelog", str(config.console_log(name))),
        assign("host.hostname", name),
        assign("mount.devfs"),
        assign("mount.fstab", str(config.directory(name) / "fstab")),
        assign("path", str(config.root(name))),
        assign("securelevel", "2"),
        *([assign("osrelease", osrelease)] if osrelease else []),
        assign("persist"),
    ]
    text = "".join([f"{name} {{\n", *(f"  {line}\n" for line in lines), "}\n"])
    closed = Jail(name, network=Network("none"), run_rc=True, parameters={})
    return {
        **dict.fromkeys(FILES, ""),
        RECORD: RECORD_FORMAT.text({"name": name, "owner": wanted.owner, "release": release}),
        "settings.conf": 'boot="on"\ndepend=""\npriority="99"\n',
        "fstab": mounts.fstab_line(Mount(base, mounts.BASE), config.root(name)) if base else "",
        "jail.conf": _with_shape(text, closed, config),
    }


def with_templates(wanted: Jail, templates: Sequence[Template], files: Mapping[str, str], config: Config) -> Jail:
    """`wanted` with the templates' host-side settings. They yield to its options, and override the present files."""
    tags = [tag for each in templates for tag in each.tags]
    amounts = {key: value for each in templates for key, value in each.limits.items()}
    parameters = {key: value for each in templates for key, value in each.parameters.items()}
    by_dest = {mount.dest: mount for each in templates for mount in each.mounts}
    if tags:
        wanted = replace(wanted, tags=sorted({*tags, *(files["tags"].split() if wanted.tags is None else wanted.tags)}))
    if amounts:
        present = limits.parse_rules(files["rctl.conf"]).get(wanted.name, {}) if wanted.limits is None else {}
        wanted = replace(wanted, limits={**present, **amounts, **(wanted.limits or {})})
    if parameters:
        section = "\n".join(jailconf.sections(files["jail.conf"]).get("parameters", ()))
        kept = jailconf.parameters(section) if wanted.parameters is None else {}
        wanted = replace(wanted, parameters={**kept, **parameters, **(wanted.parameters or {})})
    if by_dest:
        old = mounts.in_fstab(files["fstab"], wanted.name, config) if wanted.mounts is None else ()
        merged = {mount.dest: mount for mount in (*old, *by_dest.values(), *(wanted.mounts or ()))}
        wanted = replace(wanted, mounts=mounts.ordered(merged.values()))
    return wanted


def with_live_settings(files: Mapping[str, str], wanted: Jail) -> dict[str, str]:
    """`files` with the settings that need no restart."""
    result = dict(files)
    if wanted.tags is not None:
        result["tags"] = "".join(f"{tag}\n" for tag in wanted.tags)
    if wanted.boot is not None:
        result["settings.conf"] = _with_setting(result["settings.conf"], "boot", "on" if wanted.boot else "off")
    if wanted.priority is not None:
        result["settings.conf"] = _with_setting(result["settings.conf"], "priority", str(wanted.priority))
    if wanted.limits is not None:
        result["rctl.conf"] = limits.with_limits(result["rctl.conf"], wanted.name, wanted.limits)
        result["jail.conf"] = with_section(result["jail.conf"], "limits", _limit_hooks(wanted.name, wanted.limits))
    if wanted.start_checks is not None:
        lines = [append("exec.prepare", shlex.join(argv)) for argv in wanted.start_checks]
        result["jail.conf"] = with_section(result["jail.conf"], "checks", lines)
    return result


def with_start_settings(files: Mapping[str, str], wanted: Jail, config: Config) -> dict[str, str]:
    """`files` with the settings that take effect at a start."""
    result = {**files, "jail.conf": _with_shape(files["jail.conf"], wanted, config)}
    if wanted.mounts is not None:
        result["fstab"] = mounts.with_mounts(files["fstab"], wanted.mounts, wanted.name, config)
    return result


def with_pending_hook(files: Mapping[str, str], name: str, config: Config) -> dict[str, str]:
    """`files` with the hook by which any stop, Bastille's included, moves the pending files into place."""
    directory = config.directory(name)
    pending = directory / PENDING
    hook = append("exec.release", f"test ! -d {pending} || {{ mv -f {pending}/* {directory}; rm -r {pending}; }}")
    return {**files, "jail.conf": with_section(files["jail.conf"], "pending", [hook])}


def setting(text: str, key: str) -> str | None:
    found = re.findall(rf"""^{key}=["']?([^"'\r\n]*)""", text, re.MULTILINE)
    return found[-1] if found else None


def _with_setting(text: str, key: str, value: str) -> str:
    if setting(text, key) is not None:
        return re.sub(rf"^{key}=.*", f'{key}="{value}"', text, flags=re.MULTILINE)
    return "".join(f"{line}\n" for line in (*text.splitlines(), f'{key}="{value}"'))


def _with_shape(text: str, wanted: Jail, config: Config) -> str:
    run_rc = wanted.run_rc
    if wanted.network is not None:
        if network.observed(text).mode == "vnet":
            raise KeylessError("Its VNET was set up by other means, and cannot be changed here. Leave `network` out.")
        link = wanted.network
        if link.mode == "loopback":
            link = replace(link, interface=link.interface or config.loopback)
        is_as_asked = link == network.observed(text) and jailconf.parameters(text).get("ip6") == ("disable",)
        if not is_as_asked or "network" in jailconf.sections(text):
            text = with_section(text, "network", network.render(link, wanted.name), network.KEYS)
        # The network's commands must run first, so the start command moves into a section behind them.
        if link.is_vnet and run_rc is None and "rc" not in jailconf.sections(text):
            run_rc = True
    if run_rc is not None:
        with_rc = [append("exec.start", "/bin/sh /etc/rc"), assign("exec.stop", "/bin/sh /etc/rc.shutdown")]
        text = with_section(text, "rc", with_rc if run_rc else [assign("persist")], ("exec.start", "exec.stop"))
    if wanted.parameters is not None:
        text = with_section(text, "parameters", _parameter_lines(wanted.parameters, text))
        ruleset = "".join(jailconf.parameters(text).get("devfs_ruleset", ("4",)))
        text = with_section(text, "devfs", _devfs_check(ruleset))
    if wanted.mounts is not None:
        text = with_section(text, "mounts", _mount_hooks(wanted.mounts))
    return text


def _parameter_lines(parameters: Mapping[str, tuple[str, ...]], text: str) -> list[str]:
    lines = []
    for key, values in sorted(parameters.items()):
        if key in ("exec.start", "exec.stop") and "rc" in jailconf.sections(text):
            raise KeylessError(f"parameters: {key} follows from the `run_rc` option.")
        lines += [append(key, value) for value in values] if _HOOKS.fullmatch(key) else [assign(key, *values)]
    return lines


def _limit_hooks(name: str, amounts: Mapping[str, int]) -> list[str]:
    """Bastille adds limits after a jail's start and lifts them before its stop. These lines cover both gaps."""
    if not amounts:
        return []
    add = " ".join(["rctl -a", *limits.rules(name, amounts)])
    return [
        append("exec.prepare", add),
        # A stop hook that fails leaves the jail running.
        append("exec.prestop", f"{add} || true"),
        append("exec.release", f"rctl -r jail:{name} 2>/dev/null || true"),
    ]


def _mount_hooks(wanted: Sequence[Mount]) -> list[str]:
    """jail(8) refuses a link in a mount point. These lines do the same for the source, at every start."""
    return [
        append(
            "exec.prepare",
            f'src={shlex.quote(source)}; test "$(realpath "$src")" = "$src" || '
            '{ echo "$src is missing or passes through a link" >&2; exit 1; }',
        )
        for source in sorted({mount.src for mount in wanted})
    ]


def _devfs_check(ruleset: str) -> list[str]:
    """An undefined ruleset hides no device, so the jail must not start with one."""
    if not ruleset.isdigit() or int(ruleset) == 0:
        return []
    complaint = f"{{ echo devfs ruleset {ruleset} is not defined >&2; exit 1; }}"
    return [append("exec.prepare", f'test -n "$(devfs rule -s {ruleset} show)" || {complaint}')]
