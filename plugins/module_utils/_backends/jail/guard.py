"""Whether a jail's firewall is in force. The start check, the watchdog and `keyless run` all ask here."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ..._base import roots
from ..._base.commands import run
from ..._base.errors import KeylessError
from ..._systems.pf import kernel, status
from ..._systems.pf.kernel import Firewall
from .links import HOST_ANCHOR, Link, anchor_name

#: Held while anchors change. It is not the host lock, which the build of an image can hold for an hour.
LOCK = roots.RUN / "firewall.lock"
BRIDGE_SETTINGS = tuple(f"net.link.bridge.pfil_{name}" for name in ("member", "local_phys", "onlyip"))


class Seen(NamedTuple):
    firewall: Firewall
    settings: Mapping[str, str]


def read_settings(names: Iterable[str]) -> dict[str, str]:
    """One that the kernel lacks is left out."""
    lines = run(["sysctl", "-i", "-e", *names]).stdout.splitlines()
    return {name: value for name, _unused, value in (line.partition("=") for line in lines)}


def exposed_interfaces(link: Link) -> set[str]:
    """The interfaces and groups on which pf must see this jail's packets."""
    if link.mode == "loopback":
        return {"all", "lo", "lo0", link.interface}
    return {"all", "epair", "keyless", link.interface, *(("bridge", link.bridge) if link.bridge else ())}


def bridge_problems(settings: Mapping[str, str]) -> list[str]:
    return [
        f"{name} is {settings.get(name, 'unset')}, so pf does not see all of a bridged jail's traffic. "
        f"Put {name}=1 in /etc/sysctl.conf and set it; pf.conf then applies to the bridge's other members too"
        for name in BRIDGE_SETTINGS
        if settings.get(name) != "1"
    ]


def lapses(links: Mapping[str, Link]) -> dict[str, list[str]]:
    """Why each of these jails must not run. One whose firewall holds is left out. It takes no lock."""
    try:
        bridged = any(link.mode == "bridged" for link in links.values())
        seen = Seen(kernel.read(), read_settings(BRIDGE_SETTINGS) if bridged else {})
        shared = status.lapses(HOST_ANCHOR, seen.firewall)
        found = {name: list(dict.fromkeys([*_lapses(name, link, seen), *shared])) for name, link in links.items()}
    except (KeylessError, OSError) as error:
        return {name: [f"its firewall cannot be read: {error}"] for name in links}
    return {name: reasons for name, reasons in found.items() if reasons}


def _lapses(name: str, link: Link, seen: Seen) -> list[str]:
    anchor, exposed = status.describe(anchor_name(name), seen.firewall), exposed_interfaces(link)
    return [
        *anchor["problems"],
        *(f"`set skip` covers {interface}" for interface in sorted(exposed & seen.firewall.skipped)),
        *(f"`{rule}` comes first" for rule in anchor["bypasses"] if _lets_out(rule, link, exposed)),
        *(bridge_problems(seen.settings) if link.mode == "bridged" else ()),
    ]


def _lets_out(rule: str, link: Link, exposed: set[str]) -> bool:
    from . import pfconf

    if rule.startswith("pass in quick on ! keyless "):
        # A bridged neighbour's declared port.
        return False
    if pfconf.skips_filtering(rule):
        return pfconf.may_meet(rule, exposed)
    if rule.startswith(("pass", "anchor")):
        return link.mode == "loopback" or pfconf.may_meet(rule, exposed)
    # A VNET jail's packets are filtered before any translation of their source.
    return link.mode == "loopback" and not rule.startswith(("rdr", "no rdr"))
