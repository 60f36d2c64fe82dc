"""Bring pf to what the sandboxes declare: addresses, the hooks in pf.conf, and an anchor for each."""

from __future__ import annotations

import ipaddress
import os
import re
import secrets
import stat
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._base import files
from ..._base.changes import Run
from ..._base.commands import run as execute
from ..._base.errors import KeylessError
from ..._base.files import Entry
from ..._gate import register
from ..._model.host import Host, JailSettings
from ..._model.sandbox import Port, Sandbox
from ..._sandbox import templates
from ..._systems.bastille import config as bastille
from ..._systems.bastille import host as hosts
from ..._systems.bastille import kernel as jails
from ..._systems.bastille import lifecycle
from ..._systems.freebsd import rcconf
from ..._systems.pf import anchors, kernel, store
from ..._systems.pf.kernel import MAIN
from ..._systems.pf.spec import Anchor
from . import addresses, guard, links, lockout, pfconf, rules
from .links import OWNER, Plan
from .rules import Route

_FORWARDING = "net.inet.ip.forwarding"
_PFLOG = "/etc/rc.d/pflog"


def narrow_anchors(sandboxes: Sequence[Sandbox], run: Run) -> None:
    """Those of jails that keep their links. Only `converge` opens anything, after its checks."""
    plan, routes = links.require(), _routes(sandboxes)
    narrowed = (_as_far_as_open(each, plan, routes) for each in sandboxes if each.name in plan.links)
    _load([_anchor(each, plan, routes) for each in narrowed], run, purge=False)


def admit(new: Sequence[Sandbox], gone: Collection[str], run: Run) -> None:
    """Give copies their addresses and anchors, and take those of copies whose jails are deleted."""
    if clashes := _name_clashes([each.name for each in new]):
        raise KeylessError("\n".join(clashes))
    plan, routes = links.amended(links.require(), new, ()), _routes(new)
    wanted = [_anchor(_within_template(each, plan, routes), plan, routes) for each in new if each.state == "present"]
    for name in gone:
        held = [plan.links[name].address] if name in plan.links else []
        wanted.append(Anchor(links.anchor_name(name), state="absent", kill_states=held, owner=OWNER))
    # An address is taken for as long as an anchor names it.
    files.write_all(files.outdated([plan.entry()]))
    _load(wanted, run, purge=False)
    files.write_all(files.outdated([links.amended(plan, (), gone).entry()]))


def _within_template(copy: Sandbox, plan: Plan, routes: Mapping[str, Route]) -> Sandbox:
    """The firewall's role may have taken more from the template than the stored declaration knows."""
    template = register.template_of(copy.name)
    if template not in plan.links:
        raise KeylessError(f"The firewall does not know {template}. Run site.yml.")
    return replace(_as_far_as_open(replace(copy, name=template), plan, routes), name=copy.name)


def _as_far_as_open(sandbox: Sandbox, plan: Plan, routes: Mapping[str, Route]) -> Sandbox:
    stored = store.read(links.anchor_name(sandbox.name))
    lines = set(stored.text.splitlines() if stored else ())

    def is_open(**entry: Any) -> bool:
        alone = Sandbox(sandbox.name, **entry)
        return routes.keys() >= {*_far_ends(alone)} and lines >= {*_anchor(alone, plan, routes).rules.splitlines()}

    ports = (
        Port(each.port, tuple(source for source in each.sources if is_open(ports=[Port(each.port, (source,))])))
        for each in sandbox.ports
        if is_open(ports=[Port(each.port)])
    )
    return replace(sandbox, direct=tuple(rule for rule in sandbox.direct if is_open(direct=[rule])), ports=tuple(ports))


def converge(host: Host, run: Run) -> bool:
    """Returns whether the host's default-deny rules are on trial."""
    if run.check_mode and not os.path.exists("/dev/pf"):
        # A dry run has not loaded the kernel's module.
        return run.does("set up the firewall")
    # The caller holds the host lock, under which copies are made and deleted.
    host = templates.expanded(host, register.every())
    before, plan, settings = links.load() or Plan(), addresses.planned(host), host.jail_settings()
    present = [sandbox for sandbox in host.sandboxes if sandbox.state == "present"]
    open_links = {sandbox.name: plan.links[sandbox.name] for sandbox in present}
    routes = _routes(present)
    startup = rcconf.read("pf_rules", "pf_enable", "pflog_enable")
    path = Path(os.path.realpath(startup["pf_rules"] or "/etc/pf.conf"))
    text, firewall = files.read_text(path) or "", kernel.read()
    pfconf.check_characters(text, _read, str(path))

    exposed = {"all", "epair", "keyless"}.union(*map(guard.exposed_interfaces, open_links.values()))
    problems = [*pfconf.bypasses(text, _read, str(path), exposed), *_setting_problems(present, plan, routes)]
    if not firewall.enabled and not rcconf.is_on(startup["pf_enable"]) and pfconf.has_rules(text, _read):
        problems.append(
            f"pf is off, and turning it on would put your rules in {path} in force. "
            "If they are right, run `sysrc pf_enable=YES`."
        )
    loaded = [rule for rule in (*firewall.filter[MAIN], *firewall.translation[MAIN]) if '"keyless' not in rule]
    if firewall.enabled and loaded and not pfconf.has_rules(text, _read):
        problems.append(
            f"pf holds rules that {path} does not, and loading it would drop them. Set pf_rules in rc.conf."
        )
    problems += _name_clashes(open_links.keys() - before.links.keys())
    if problems:
        raise KeylessError("\n".join(["The firewall was left as it is:", *problems]))
    main = _entry(path, pfconf.with_hooks(text, _read))
    wanted = [
        Anchor(links.HOST_ANCHOR, rules.for_host(plan), owner=OWNER),
        *(_anchor(sandbox, plan, routes) for sandbox in present),
    ]
    is_edited = main.text != text
    if is_edited:
        _check(main)

    # A jail without its anchor is an open one, so it stops before its anchor goes or moves.
    _stop([name for name, link in before.links.items() if open_links.get(name) != link], run)
    if not files.is_current(plan.entry()) and run.does("assign addresses"):
        files.write(plan.entry())
    _load(wanted, run)
    if is_edited:
        run.diffs += files.diffs([main])
        if run.does(f"add the anchors to {path}"):
            files.write(main)
    # With the file in order, reloading it mends whatever was changed in the kernel alone.
    is_stale = is_edited or not firewall.enabled or (not run.check_mode and bool(guard.lapses(open_links)))
    if (is_stale or _lacks_hooks(firewall)) and run.does(f"load {path}"):
        execute(["pfctl", "-f", str(path)])
    if not firewall.enabled and run.does("turn pf on"):
        lockout.enable_pf()
    rcconf.turn_on([name for name in ("pf_enable", "pflog_enable") if not rcconf.is_on(startup[name])], run)
    if not rcconf.is_on(startup["pflog_enable"]) and not run.check_mode and os.path.exists(_PFLOG):
        # `keyless log` reads what it writes. It fails if the operator has started it by hand.
        execute([_PFLOG, "start"], check=False)
    if run.changes and not run.check_mode and (lapsed := guard.lapses(open_links)):
        lines = [f"sandbox {name!r}: {'; '.join(reasons)}." for name, reasons in lapsed.items()]
        raise KeylessError("\n".join(["The anchors are loaded but not in force, so these cannot start:", *lines]))
    return _default_deny(settings, run)


def _name_clashes(names: Collection[str]) -> list[str]:
    """An anchor would cut off another's jail, whose link Bastille names as we do."""
    if not names or not bastille.CONFIG_FILE.exists():
        return []
    config = bastille.read()
    return [
        f"sandbox {name!r}, name: a jail of that name exists and is not a sandbox. Choose another."
        for name in sorted(names)
        if (jail := hosts.read_jail(config, name)) and jail.owner != OWNER
    ]


def _read(path: str) -> str | None:
    return files.read_text(Path(path))


def _lacks_hooks(firewall: kernel.Firewall) -> bool:
    return 'anchor "keyless/*" all' not in firewall.filter[MAIN]


def _entry(path: Path, text: str) -> Entry:
    if not path.exists():
        return Entry(path, text)
    status = path.stat()
    return Entry(path, text, stat.S_IMODE(status.st_mode), status.st_uid, status.st_gid)


def _check(main: Entry) -> None:
    result = execute(["pfctl", "-nf", "-"], stdin=main.text or "", check=False)
    if result.returncode != 0:
        own = execute(["pfctl", "-nf", str(main.path)], check=False)
        if own.returncode != 0:
            raise KeylessError(f"pf rejects {main.path} as it is. Mend it first:\n{own.stderr.strip()}")
        raise KeylessError(
            f"The anchors find no place in {main.path}: {result.stderr.strip()}\n"
            "Keep options, translation rules and filter rules in separate included files."
        )


def _far_ends(sandbox: Sandbox) -> list[str]:
    return [*(rule.address for rule in sandbox.direct), *(source for port in sandbox.ports for source in port.sources)]


def _routes(sandboxes: Sequence[Sandbox]) -> dict[str, Route]:
    """One to which there is no route is left out."""
    routes = {}
    for target in sorted({target for sandbox in sandboxes for target in _far_ends(sandbox)}):
        network = ipaddress.IPv4Network(target)
        # A network's own address follows the route to the network, even where the host is in it.
        where = str(network.network_address) if network.prefixlen else "default"
        report = execute(["route", "-n", "get", "-inet", where], check=False).stdout
        found = re.search(r"^\s*interface: (\S+)", report, re.MULTILINE)
        if found or network.is_loopback:
            interface = found[1] if found else "lo0"
            routes[target] = Route(interface, network.is_loopback or bool(re.fullmatch(r"lo[0-9]+", interface)))
    return routes


def _setting_problems(sandboxes: Sequence[Sandbox], plan: Plan, routes: Mapping[str, Route]) -> list[str]:
    settings = guard.read_settings([_FORWARDING, *guard.BRIDGE_SETTINGS])
    problems = []
    for sandbox in sandboxes:
        link = plan.links[sandbox.name]
        if link.mode == "bridged":
            problems += [f"{problem}." for problem in guard.bridge_problems(settings)]
        far = _far_ends(sandbox)
        for target in (target for target in far if target not in routes):
            raise KeylessError(f"This host has no route to {target}, which a sandbox's `direct` or `ports` names.")
        if settings.get(_FORWARDING) != "1" and any(rules.is_forwarded(link, routes[one]) for one in far):
            problems.append(
                f"sandbox {sandbox.name!r}: its `direct` or `ports` need this host to forward packets. "
                f"Run `sysrc gateway_enable=YES` and `sysctl {_FORWARDING}=1`."
            )
    return list(dict.fromkeys(problems))


def _anchor(sandbox: Sandbox, plan: Plan, routes: Mapping[str, Route]) -> Anchor:
    link = plan.links[sandbox.name]
    text = rules.for_jail(link, plan, sandbox.direct, sandbox.ports, routes)
    return Anchor(links.anchor_name(sandbox.name), text, kill_states=[link.address], owner=OWNER)


def _load(wanted: Sequence[Anchor], run: Run, purge: bool = True) -> None:
    outcome = anchors.converge(wanted, purge_owner=OWNER if purge else None, dry_run=run.check_mode)
    if outcome.wrote_rc_script:
        run.does("load the anchors at boot")
    for each in (each for each in outcome.plans if each.action):
        run.does(f"{each.action} the anchor {each.wanted.name}")
        run.diffs.append(files.diff(each.wanted.name, each.observed.live.text(), each.after.text()))


def _stop(names: Sequence[str], run: Run) -> None:
    running = sorted(jails.running().keys() & set(names)) if names else []
    config = bastille.read() if running else None
    for name in running:
        jail = config and hosts.read_jail(config, name)
        if config and jail and jail.owner == OWNER and run.does(f"{name}: stop, since its link goes"):
            lifecycle.stop(name, config, graceful=False)


def deny_text(settings: JailSettings) -> str:
    return rules.default_deny(settings.admin_sources, settings.admin_ports)


def _default_deny(settings: JailSettings, run: Run) -> bool:
    if not settings.default_deny:
        if lockout.remove(run.check_mode):
            run.does("remove the host's default-deny rules")
        return False
    if lockout.is_current(deny_text(settings)) or not run.does("try the host's default-deny rules"):
        return False
    lockout.try_out(deny_text(settings), settings.revert_seconds, secrets.token_hex(8))
    return True


def remove(run: Run) -> None:
    """pf stays on, with the operator's own rules."""
    plan = links.load()
    if plan is None and not store.names():
        return
    _stop(list(plan.links) if plan else [], run)
    if lockout.remove(run.check_mode):
        run.does("remove the host's default-deny rules")
    _load([], run)
    path = Path(os.path.realpath(rcconf.read("pf_rules")["pf_rules"] or "/etc/pf.conf"))
    text = files.read_text(path) or ""
    main = _entry(path, pfconf.without_hooks(text))
    if main.text != text:
        run.diffs += files.diffs([main])
        if run.does(f"take the anchors out of {path}"):
            files.write(main)
            execute(["pfctl", "-f", str(path)])
    if plan and run.does("forget the addresses"):
        files.remove(plan.entry().path.parent)
