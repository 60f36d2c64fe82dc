"""A wanted anchor, checked and written as a file for pfctl."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._base.errors import KeylessError
from ..._base.ownership import parse_owner
from .store import FORMAT


@dataclass(frozen=True)
class Anchor:
    """The fields are the options of the pf_anchor module."""

    name: str
    rules: str = ""
    tables: Mapping[str, Sequence[str]] = field(default_factory=dict)
    state: str = "present"
    kill_states: Sequence[str] = ()
    require_reached: bool = False
    owner: str | None = None

    def __post_init__(self) -> None:
        check_name(self.name)
        parse_owner(self.owner)
        self.preamble()
        self.addresses_to_kill()
        if "\0" in self.rules:
            raise KeylessError(f"The rules of {self.name} hold a NUL byte. Save them as UTF-8.")
        if re.search(r"^\s*load\s+anchor\b", self.rules, re.MULTILINE):
            raise KeylessError(f"The rules of {self.name} may not use `load anchor`. Declare that anchor on its own.")

    def addresses_to_kill(self) -> list[str]:
        return [_address(each, f"kill_states of {self.name}") for each in self.kill_states]

    def preamble(self) -> list[str]:
        lines = [f"# keyless.sandbox {FORMAT} {self.name} {self.owner or '-'}"]
        for table, entries in sorted(self.tables.items()):
            where = f"table <{table}> of {self.name}"
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,30}", table):
                raise KeylessError(f"{where}: a name is at most 31 letters, digits, hyphens and underscores.")
            if not isinstance(entries, (list, tuple)):
                raise KeylessError(f"{where} must be a list of addresses.")
            addresses = sorted({_table_entry(str(each), where) for each in entries})
            lines.append(" ".join([f"table <{table}> persist {{", *addresses, "}"]))
        return lines

    def text(self) -> str:
        rules = re.sub(r"\r\n?", "\n", self.rules.removeprefix("\ufeff"))
        return "\n".join([*self.preamble(), rules.rstrip("\n")]) + "\n"


def check_name(name: str) -> str:
    part = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,62}"
    if not re.fullmatch(rf"{part}(/{part})*", name) or len(name) > 200:
        raise KeylessError(
            f"{name!r} is not an anchor name such as web or jails/alpha. Each part begins with a letter or digit, "
            "and has at most 63 letters, digits, dots, hyphens and underscores."
        )
    return name


def _table_entry(entry: str, where: str) -> str:
    return ("!" if entry.startswith("!") else "") + _address(entry.removeprefix("!"), where)


def _address(text: str, where: str) -> str:
    try:
        if "%" in text:
            raise ValueError("it has a scope")
        network = ipaddress.ip_network(text.strip())
    except ValueError as error:
        raise KeylessError(f"{where}: {text!r} is not an address or a network ({error}).") from error
    return str(network.network_address if network.num_addresses == 1 else network)
