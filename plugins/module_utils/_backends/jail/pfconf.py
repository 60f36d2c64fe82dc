"""Put the anchors' hooks into the operator's pf.conf, and find the lines that would defeat them. Pure."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from ..._base.errors import KeylessError
from .links import HOST_ANCHOR
from .rules import DENY_ANCHOR

_BEGIN, _END = "# BEGIN keyless.sandbox", "# END keyless.sandbox"
_BLOCK = re.compile(
    rf"^[ \t]*{re.escape(_BEGIN)}.*\n((?:(?![ \t]*# BEGIN ).*\n)*?)[ \t]*{re.escape(_END)}.*\n?", re.MULTILINE
)
_HOOK = re.compile(r'^[ \t]*(nat-|rdr-)?anchor[ \t]+"keyless[-/][^"\n]*"[ \t\r]*\n', re.MULTILINE)
_STRING = r""""(?:[^"\\]|\\[\s\S])*"|'(?:[^'\\]|\\[\s\S])*'"""
_TOKEN = re.compile(rf"{_STRING}|#(?:\\[\s\S]|.)*|\\\n|[\s\S]")
_INCLUDE = re.compile(r"""include(?:\s+|(?=["']))(["']?)([^"'\0]+)\1""")
_FLAWS = {
    "\0": "a NUL byte, as UTF-16 has",
    "\ufeff": "a byte order mark",
    "\r": "a carriage return (a Windows line end)",
    "\xa0": "a no-break space",
}
_HOOKS = {
    "translation": ('nat-anchor "keyless/*"', 'rdr-anchor "keyless/*"'),
    "filter": ('anchor "keyless/*"', f'anchor "{HOST_ANCHOR}"', f'anchor "{DENY_ANCHOR}"'),
}
_KINDS = {
    "translation": re.compile(r"(no\s+)?(nat|rdr|binat)(-anchor)?(?![\w-])(?!\s*=)"),
    "filter": re.compile(r"(pass|block|match|anchor|antispoof)(?![\w-])(?!\s*=)"),
}
Reader = Callable[[str], "str | None"]


@dataclass(frozen=True)
class Statement:
    #: Of its first line, from 1.
    number: int
    #: Without comments, and with macros expanded.
    text: str
    #: The included file that it is in.
    file: str | None = None
    #: The line of the main file that it is on, or that includes it.
    top: int = 0


def without_hooks(text: str) -> str:
    """A line of the operator's stays, even between the marks."""
    rest = _BLOCK.sub(lambda block: _HOOK.sub("", block[1]), text)
    if _BEGIN in rest or _END in rest:
        raise KeylessError(f"pf.conf has a `{_BEGIN}` or `{_END}` line without its partner. Remove that block.")
    return rest


def with_hooks(text: str, read: Reader) -> str:
    """Each hook comes first of its kind, where pf's order of sections allows it."""
    rest = without_hooks(text)
    lines = [f"{line}\n" for line in rest.removesuffix("\n").split("\n")] if rest else []
    found = list(statements(rest, read))

    def first(*kinds: str) -> int:
        matching = (each.top - 1 for each in found if any(_KINDS[kind].match(each.text) for kind in kinds))
        return next(matching, len(lines))

    places = {"translation": first("translation", "filter"), "filter": first("filter")}
    for place in sorted(set(places.values()), reverse=True):
        hooks = [hook for kind in _HOOKS if places[kind] == place for hook in _HOOKS[kind]]
        lines[place:place] = [f"{line}\n" for line in (f"{_BEGIN}: keep these first of their kind", *hooks, _END)]
    return "".join(lines)


def statements(text: str, read: Reader) -> Iterator[Statement]:
    return _statements(text, read, {}, (), 0)


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each with the number of its first line. As in pfctl, a string, a list or a comment can span several."""
    pending, start, number, depth = "", 1, 1, 0
    for token in _TOKEN.findall(text):
        number += token.count("\n")
        depth += {"{": 1, "}": -1}.get(token, 0)
        # The braces of an anchor hold rules, not a list.
        if token == "\n" and (depth <= 0 or re.match(r"\s*(ether\s+)?anchor\b", pending)):
            yield start, pending.strip(" \t")
            pending, start, depth = "", number, 0
        elif not token.startswith("#"):
            pending += " " if token == "\n" else re.sub(r"\\?\n", "", token)
    yield start, pending.removesuffix("\\").strip(" \t")


def _flaw(line: str) -> str | None:
    bare = re.sub(_STRING, "", line)
    return next((flaw for character, flaw in _FLAWS.items() if character in bare), None)


def _statements(
    text: str, read: Reader, macros: dict[str, str], files: tuple[str, ...], top: int
) -> Iterator[Statement]:
    for start, line in _logical_lines(text):
        bare = re.sub(r"\$(\w+)", lambda found: macros.get(found[1], found[0]), line)
        if (macro := re.fullmatch(r"(\w+)\s*=\s*(.*)", bare)) and not _flaw(bare):
            macros[macro[1]] = re.sub("[\"']", "", macro[2])
        elif (included := _INCLUDE.fullmatch(bare)) and included[2] not in files:
            yield from _statements(read(included[2]) or "", read, macros, (*files, included[2]), top or start)
        elif bare:
            yield Statement(start, bare, files[-1] if files else None, top or start)


def check_characters(text: str, read: Reader, path: str) -> None:
    """Refuse what some editors add unseen. pfctl refuses it too, but says only "syntax error"."""
    for each in statements(text, read):
        if flaw := _flaw(each.text):
            raise KeylessError(
                f"{each.file or path}, line {each.number}: pf cannot read {flaw}. "
                "Save the file as plain ASCII with Unix line ends."
            )


def has_rules(text: str, read: Reader) -> bool:
    return any(kind.match(each.text) for each in statements(without_hooks(text), read) for kind in _KINDS.values())


def may_meet(rule: str, interfaces: Collection[str]) -> bool:
    """Whether a rule can apply on one of these interfaces or groups."""
    found = re.search(r"\bon(?:\s+|(?=[{!]))(\{[^}]*\}|!\s*\S+|\S+)", rule)
    return not found or "!" in found[1] or not set(interfaces).isdisjoint(re.findall(r"[\w.-]+", found[1]))


def skips_filtering(rule: str) -> bool:
    return bool(re.match(r"(nat|rdr|binat)\s+pass\b", rule))


def bypasses(text: str, read: Reader, path: str, interfaces: Collection[str]) -> list[str]:
    """The lines by which packets on these interfaces or groups would never meet the anchors."""
    problems = []
    for each in statements(text, read):
        where = f"{each.file or path}, line {each.number}: `{each.text}`"
        if re.match(r"set\s+skip\b", each.text) and may_meet(each.text, interfaces):
            problems.append(
                f"{where} turns pf off for a jail's traffic. Skip no such interface; "
                "a rule such as `pass quick on lo0 all` after the keyless.sandbox block keeps the host's own open."
            )
        elif skips_filtering(each.text) and may_meet(each.text, interfaces):
            problems.append(
                f"{where} lets a jail's packets go by every filter rule. "
                "Tie it to the outer interface with `on`, or move its `pass` to a rule of its own."
            )
    return problems
