"""The interfaces of FreeBSD or a Mac, with their IPv4 addresses."""

from __future__ import annotations

import re
from ipaddress import IPv4Interface

from .._base.commands import run


def parse(report: str) -> dict[str, list[IPv4Interface]]:
    blocks = re.findall(r"^(\S+): flags.*\n((?:[ \t].*\n?)*)", report, re.MULTILINE)
    return {
        name: [
            IPv4Interface((address, bin(int(mask, 16)).count("1")))
            for address, mask in re.findall(r"^\s+inet ([0-9.]+) .*?netmask 0x(\w+)", body, re.MULTILINE)
        ]
        for name, body in blocks
    }


def read() -> dict[str, list[IPv4Interface]]:
    return parse(run(["ifconfig", "-a"]).stdout)
