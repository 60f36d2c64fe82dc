"""What pf holds, as pfctl prints it."""

from __future__ import annotations

import contextlib
import ipaddress
import re
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from ..._base.commands import run
from ..._base.errors import KeylessError

MAIN = ""
_CALL = re.compile(r'((?:nat-|rdr-|binat-)?anchor)(?: "([^"]*)")? (.*)')
_TRANSLATION = re.compile(r"(?:no )?(nat|rdr|binat)\b")
_FILTER = re.compile(r"(?:pass|block|match|anchor|scrub|no scrub)\b")


class Call(NamedTuple):
    """A rule that hands packets to other anchors."""

    kind: str
    target: str
    conditions: str

    def covers(self, name: str) -> bool:
        if self.target.rpartition("/")[2] == "*":
            return name.rpartition("/")[0] == self.target.rpartition("/")[0]
        return name == self.target


class Ruleset(NamedTuple):
    translation: tuple[str, ...] = ()
    filter: tuple[str, ...] = ()
    tables: Mapping[str, tuple[str, ...]] = MappingProxyType({})

    @property
    def rules(self) -> tuple[str, ...]:
        return (*self.translation, *self.filter)

    def text(self) -> str:
        tables = [" ".join([f"table <{name}> {{", *self.tables[name], "}"]) for name in sorted(self.tables)]
        return "".join(f"{line}\n" for line in (*tables, *self.rules))


class Firewall(NamedTuple):
    enabled: bool
    #: Every anchor that exists, flushed ones included.
    anchors: frozenset[str]
    #: The rules of the main ruleset and of the anchors that it calls.
    filter: Mapping[str, tuple[str, ...]]
    translation: Mapping[str, tuple[str, ...]]
    #: The interfaces and groups under `set skip`.
    skipped: frozenset[str] = frozenset()


def parse_call(rule: str, within: str) -> Call | None:
    found = _CALL.fullmatch(rule)
    if not found:
        return None
    # An unnamed anchor gets a name that no rule can call.
    name = found[2] or f"_{found[3].replace('/', ' ')}"
    parts = [] if name.startswith("/") else within.split("/")
    for part in name.split("/"):
        parts = parts[:-1] if part == ".." else [*parts, part]
    return Call(found[1], "/".join(part for part in parts if part), found[3])


def translation_kind(rule: str) -> str | None:
    found = _TRANSLATION.match(rule)
    return found[1] if found else None


def parse_rules(text: str, top: str = MAIN) -> dict[str, tuple[str, ...]]:
    """The output of `pfctl -sr` or `-sn`, recursive or not, as the rules of each anchor."""
    found: dict[str, tuple[str, ...]] = {}
    stack: list[tuple[str, list[str]]] = [(top, [])]
    for line in filter(None, map(str.strip, text.splitlines())):
        path, rules = stack[-1]
        if line == "}" and len(stack) > 1:
            stack.pop()
            if not path.endswith("*"):
                found[path] = tuple(rules)
            continue
        rules.append(line.removesuffix(" {"))
        if line.endswith(" {"):
            call = parse_call(rules[-1], path.removesuffix("*"))
            if call is None:
                raise KeylessError(f"Unexpected output from pfctl: {line!r}")
            stack.append((call.target, []))
    if len(stack) > 1:
        raise KeylessError("pfctl's list of rules ends early.")
    return {**found, top: tuple(stack[0][1])}


def parse_preview(text: str) -> Ruleset:
    """The output of `pfctl -nvf`. Tables that the text gives no addresses are filled by others, and are left out."""
    translation, filtering, tables = [], [], {}
    for line in map(str.strip, text.splitlines()):
        table = re.fullmatch(r'table <([^>]+)>[a-z ]*?((?: file ".*"| \{.*\})+)', line)
        if table:
            words = re.findall(r'file "[^"]*"|[^\s{}]+', table[2])
            tables[table[1]] = tuple(sorted(words))
        elif line.endswith(" {") or line.startswith("ether "):
            raise KeylessError(f"Ethernet rules and anchors in braces are not supported: {line}")
        elif translation_kind(line):
            translation.append(line)
        elif _FILTER.match(line):
            filtering.append(line)
    return Ruleset(tuple(translation), tuple(filtering), tables)


def parse_skipped(text: str) -> frozenset[str]:
    return frozenset(line.split()[0] for line in text.splitlines() if line.endswith("(skip)"))


def read() -> Firewall:
    """The state of pf, in five commands."""
    status = run(["pfctl", "-s", "Running"], check=False)
    if status.stdout.strip() not in ("Enabled", "Disabled"):
        raise KeylessError(f"pf cannot be read: {status.stderr.strip()}. It needs root, and `kldload pf`.")
    return Firewall(
        enabled=status.stdout.strip() == "Enabled",
        anchors=frozenset(line.strip() for line in _query("-vsA").splitlines()),
        filter=_read_all("-sr"),
        translation=_read_all("-sn"),
        skipped=parse_skipped(_query("-vsI")),
    )


def read_anchor(firewall: Firewall, name: str, tables: Iterable[str] = (), *, translates: bool = False) -> Ruleset:
    """One anchor. It takes further commands only for tables, and for rules that the main ruleset does not call."""
    if name not in firewall.anchors:
        return Ruleset()
    filtering, translation = firewall.filter.get(name), firewall.translation.get(name)
    if translation is None:
        calls = (parse_call(rule, MAIN) for rule in firewall.translation[MAIN])
        needed = translates or filtering is None or any(call and call.covers(name) for call in calls)
        translation = parse_rules(_query("-a", name, "-sn"), name)[name] if needed else ()
    if filtering is None:
        filtering = parse_rules(_query("-a", name, "-sr"), name)[name]
    contents = {table: read_table(name, table) for table in tables}
    return Ruleset(translation, filtering, {table: each for table, each in contents.items() if each is not None})


def read_table(anchor: str, table: str) -> tuple[str, ...] | None:
    result = run(["pfctl", "-a", anchor, "-t", table, "-T", "show"], check=False)
    if result.returncode == 0:
        return tuple(sorted(line.replace(" ", "") for line in result.stdout.splitlines()))
    if "does not exist" in result.stderr:
        return None
    raise KeylessError(f"The table <{table}> of {anchor} cannot be read: {result.stderr.strip()}")


def table_names(anchor: str) -> list[str]:
    return _query("-a", anchor, "-sT").split()


def kill_states(address: str) -> None:
    """End every connection from or to `address`, translated ones included."""
    run(["pfctl", "-k", address])
    run(["pfctl", "-k", "nat", "-k", address], check=False)
    # The rest go one by one, because the pfctl of FreeBSD 15.1 takes `-k SOURCE -k DESTINATION` wrongly.
    remaining = state_ids(_query("-vvss"), address)
    for state in remaining:
        run(["pfctl", "-k", "id", "-k", state])
    if remaining and set(remaining) & set(state_ids(_query("-vvss"), address)):
        raise KeylessError(f"pfctl succeeded, yet connections of {address} are still open. See `pfctl -ss`.")


def state_ids(text: str, address: str) -> list[str]:
    """The states in the output of `pfctl -vvss` that have an end in `address`, before or after translation."""
    network, found, matches = ipaddress.ip_network(address), [], False
    for line in text.splitlines():
        if not line.startswith(" "):
            matches = False
            for word in line.split()[2:]:
                with contextlib.suppress(ValueError):
                    host = re.sub(r"^([0-9.]+):[0-9]+$|\[[0-9]+\]$", r"\1", word.strip("()"))
                    matches = matches or ipaddress.ip_address(host) in network
        elif matches and (state := re.match(r"\s+id: (\w+) creatorid: (\w+)", line)):
            found.append(f"{state[1]}/{state[2]}")
    return found


def _read_all(what: str) -> dict[str, tuple[str, ...]]:
    try:
        return parse_rules(_query("-a", "*", what))
    except KeylessError:
        # Not every pfctl can descend into wildcard anchors. They are then read one by one.
        return parse_rules(_query(what))


def _query(*arguments: str) -> str:
    result = run(["pfctl", *arguments])
    # pfctl exits 0 from most failed queries.
    if any("ALTQ" not in line for line in result.stderr.splitlines()):
        raise KeylessError(f"`pfctl {' '.join(arguments)}` failed: {result.stderr.strip()}")
    return result.stdout
