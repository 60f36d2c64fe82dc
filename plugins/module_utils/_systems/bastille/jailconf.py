"""Read a jail.conf, and change marked sections of it while keeping the rest."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..._base.errors import KeylessError

#: In the order of the file. They come last in the jail's block, so that no other line overrides them.
SECTIONS = ("parameters", "checks", "devfs", "mounts", "limits", "network", "rc", "pending")

_TOKEN = re.compile(
    r"""(?P<blank>\s+|\#[^\n]*|//[^\n]*|/\*.*?\*/)
      | (?P<mark>\+=|[,;={}])
      | (?P<word>(?:"[^"\\]*(?:\\.[^"\\]*)*"|'(?:[^'\\]|\\.)*'|\$\{[^{}\n]*\}|\\.|(?!\+=|//|/\*)[^\s,;={}"'\#\\])+)""",
    re.VERBOSE | re.DOTALL,
)
_SECTION = re.compile(
    r"^[ \t]*# BEGIN keyless\.sandbox (\w+)[ \t\r]*\n((?:.*\n)*?)[ \t]*# END keyless\.sandbox \1[ \t\r]*\n",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Statement:
    key: str
    values: tuple[str, ...]
    appends: bool
    start: int
    end: int


def quote(value: str) -> str:
    """`value` as a jail.conf string in which nothing is expanded."""
    if re.search(r"[\x00-\x1f\x7f]", value):
        raise KeylessError(f"{value!r} holds a control character, which jail.conf cannot carry.")
    if re.fullmatch(r"[A-Za-z0-9_./:|-]+", value) and "//" not in value:
        return value
    return '"' + re.sub(r'([\\"$])', r"\\\1", value) + '"'


def assign(key: str, *values: str) -> str:
    return f"{key} = {', '.join(map(quote, values))};" if values else f"{key};"


def append(key: str, value: str) -> str:
    return f"{key} += {quote(value)};"


def statements(text: str) -> tuple[Statement, ...]:
    return _scan(text)[0]


def parameters(text: str) -> dict[str, tuple[str, ...]]:
    """The final value of each parameter. A flag has none. Variables are not expanded."""
    found: dict[str, tuple[str, ...]] = {}
    for each in statements(text):
        found[each.key] = (*found.get(each.key, ()), *each.values) if each.appends else each.values
    return found


@functools.lru_cache(maxsize=2048)
def sections(text: str) -> Mapping[str, Sequence[str]]:
    return {name: tuple(map(str.strip, lines.splitlines())) for name, lines in _SECTION.findall(text)}


def with_section(text: str, name: str, lines: Sequence[str], replaces: Collection[str] = ()) -> str:
    """`text` with `lines` as the section `name`, and without other statements for the keys in `replaces`."""
    present = sections(text)
    marked = {**present, name: list(lines)}
    rest = _SECTION.sub("", text)
    if re.search(r"# (BEGIN|END) keyless\.sandbox", rest):
        raise KeylessError("jail.conf has a `# BEGIN keyless.sandbox` or `# END` line without its partner.")
    for each in reversed(statements(rest)):
        if each.key in replaces:
            before, after = rest[: each.start].rstrip(" \t"), rest[each.end :]
            rest = before + (re.sub(r"\A[ \t\r]*\n", "", after) if before.endswith("\n") else after)
    closings = _scan(rest)[1]
    if len(closings) != 1:
        raise KeylessError(f"jail.conf must have exactly one block, and has {len(closings)}.")
    head = rest[: closings[0]].rstrip(" \t")
    body = [
        f"  {line}\n"
        for section in (*SECTIONS, *(each for each in marked if each not in SECTIONS))
        if marked.get(section)
        for line in (f"# BEGIN keyless.sandbox {section}", *marked[section], f"# END keyless.sandbox {section}")
    ]
    if not body and not present:
        return rest
    return head + ("" if head.endswith("\n") else "\n") + "".join(body) + rest[closings[0] :]


# One plan asks about the same few texts dozens of times.
@functools.lru_cache(maxsize=2048)
def _scan(text: str) -> tuple[tuple[Statement, ...], tuple[int, ...]]:
    """The statements, and the offset of each closing brace."""
    found, closings = [], []
    tokens: list[re.Match[str]] = []
    position = 0
    while position < len(text):
        token = _TOKEN.match(text, position)
        if token is None:
            line = text.count("\n", 0, position) + 1
            raise KeylessError(f"jail.conf has an unfinished string or comment on line {line}.")
        position = token.end()
        if token["mark"] == ";" and tokens:
            words = [_unquote(each[0]) for each in tokens if each["word"]] or [""]
            appends = any(each["mark"] == "+=" for each in tokens)
            found.append(Statement(words[0], tuple(words[1:]), appends, tokens[0].start(), position))
        if token["mark"] == "}":
            closings.append(token.start())
        if token["mark"] in (";", "{", "}"):
            tokens = []
        elif not token["blank"]:
            tokens.append(token)
    return tuple(found), tuple(closings)


@functools.lru_cache(maxsize=2048)
def _unquote(word: str) -> str:
    pieces = re.findall(r""""([^"\\]*(?:\\.[^"\\]*)*)"|'((?:[^'\\]|\\.)*)'|((?:[^"'\\]|\\.)+)""", word, re.DOTALL)
    return re.sub(r"\\(.)", r"\1", "".join("".join(piece) for piece in pieces).replace("\\\n", ""))
