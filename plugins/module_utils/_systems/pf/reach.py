"""Whether packets get to an anchor. Nothing here touches the host."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .kernel import MAIN, Firewall, Ruleset, parse_call, translation_kind

_BLANKET = re.compile(r"(?:pass|block \S+)( in| out)?(?: log)? quick all(?: flags \S+)?(?: \w+ state)?")


class Reach(NamedTuple):
    #: Why some or all of the anchor's rules have no effect.
    problems: tuple[str, ...]
    #: Earlier rules that let what they match go by without the anchor.
    bypasses: tuple[str, ...]

    @property
    def reached(self) -> bool:
        return not self.problems


def analyse(firewall: Firewall, name: str, ruleset: Ruleset) -> Reach:
    problems = [] if firewall.enabled else ["pf is disabled"]
    bypasses = [
        rule for rules in firewall.translation.values() for rule in rules if re.match(r"(nat|rdr|binat) pass ", rule)
    ]
    kinds = {f"{translation_kind(rule)}-anchor" for rule in ruleset.translation}
    if ruleset.filter or not kinds:
        kinds.add("anchor")
    for kind in sorted(kinds):
        rulesets = firewall.filter if kind == "anchor" else firewall.translation
        earlier = _rules_before(rulesets, name, kind, MAIN)
        if earlier is None:
            pattern = f"{name.rpartition('/')[0]}/*" if "/" in name else name
            problems.append(f'the main ruleset has no unconditional `{kind} "{pattern}"` rule')
            continue
        problems += [f"`{rule}` comes first and decides" for rule in earlier if _shadows(rule, ruleset)]
        bypasses += [rule for rule in earlier if _bypasses(rule, kind)]
    interfaces = {found[1] for rule in ruleset.rules if (found := re.search(r" on (\S+)", _unquoted(rule)))}
    problems += [f"`set skip` covers {interface}" for interface in sorted(interfaces & firewall.skipped)]
    return Reach(tuple(problems), tuple(dict.fromkeys(bypasses)))


def _unquoted(rule: str) -> str:
    return re.sub(r'"[^"]*"', '""', rule)


def _shadows(earlier: str, ruleset: Ruleset) -> bool:
    """Whether `earlier` takes every packet of a direction that the anchor has a rule for."""
    found = _BLANKET.fullmatch(earlier)
    if not found or not found[1]:
        return bool(found)
    opposite = "out" if found[1] == " in" else "in"
    return any(opposite not in _unquoted(rule).split() for rule in ruleset.filter)


def _is_confined(rule: str) -> bool:
    """Whether the rule is about one interface or source, as those of a sibling that minds its own business are."""
    return bool(re.search(r" on [^!]| from (?!any|!)| tagged ", _unquoted(rule)))


def _bypasses(rule: str, kind: str) -> bool:
    if kind != "anchor":
        # The first translation rule that matches is the only one.
        return f"{translation_kind(rule)}-anchor" == kind and parse_call(rule, MAIN) is None
    words = _unquoted(rule).split()
    return words[0] in ("pass", "anchor") and "quick" in words


def _rules_before(
    rulesets: Mapping[str, tuple[str, ...]], name: str, kind: str, within: str, seen: tuple[str, ...] = ()
) -> list[str] | None:
    """The rules that a packet meets on its way from `within` to `name`, or None if there is no way."""
    earlier: list[str] = []
    for rule in rulesets.get(within, ()):
        call = parse_call(rule, within)
        if call is None:
            earlier.append(rule)
            continue
        is_way = call.kind == kind and call.conditions in ("all", "quick all")
        if is_way and call.covers(name):
            siblings = sorted(each for each in rulesets if each and each < name and call.covers(each))
            return earlier + [inner for each in siblings for inner in rulesets[each] if not _is_confined(inner)]
        earlier.append(rule)
        for child in sorted(each for each in rulesets if each and call.covers(each) and each not in seen):
            deeper = _rules_before(rulesets, name, kind, child, (*seen, child)) if is_way else None
            if deeper is not None:
                return earlier + deeper
            if child != name:
                inner = _flatten(rulesets, child, (*seen, child))
                earlier += [each if is_way else f"{each} (under `{rule}`)" for each in inner]
    return None


def _flatten(rulesets: Mapping[str, tuple[str, ...]], within: str, seen: tuple[str, ...]) -> Iterator[str]:
    for rule in rulesets.get(within, ()):
        yield rule
        call = parse_call(rule, within)
        for child in sorted(each for each in rulesets if call and each and call.covers(each) and each not in seen):
            yield from (f"{each} (under `{rule}`)" for each in _flatten(rulesets, child, (*seen, child)))
