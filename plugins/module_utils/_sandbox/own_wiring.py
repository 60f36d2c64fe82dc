"""The operator's own files as a sandbox gets them: without what would lead its agent away from the gate."""

from __future__ import annotations

import base64
import json
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from .._model.sandbox import Sandbox

_PROXIES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_START_UP = (".bashrc", ".bash_profile", ".bash_login", ".profile", ".zshrc", ".zshenv", ".zprofile")
# What a start-up file is likely to source.
_FOR_A_SHELL = re.compile(r"\.[\w-]+|(?!.*/skills/).*\.(sh|bash|zsh)")
_REPLACES_PATH = re.compile(r"^[^#\n]*\bPATH=(?!.*\$\{?PATH)", re.MULTILINE)
_STRING = r'("(?:[^"\\]|\\.)*")'


class OwnFile(NamedTuple):
    content: bytes
    is_program: bool
    #: How it differs from the operator's, if that is worth a warning.
    note: str = ""


def parse_settings(content: bytes) -> dict[str, Any] | None:
    """A JSON object, which may have comments and trailing commas. None for anything else."""
    try:
        text = content.decode("utf-8-sig")
        for noise in (r"//[^\n]*|/\*.*?\*/", r",(?=\s*[]}])"):
            text = re.sub(f"{_STRING}|{noise}", lambda found: found[1] or "", text, flags=re.DOTALL)
        settings = json.loads(text.strip() or "{}")
    except (ValueError, RecursionError):
        return None
    return settings if isinstance(settings, dict) else None


def adapted(sandbox: Sandbox, env: Mapping[str, str], seeds: Mapping[str, str]) -> dict[str, OwnFile]:
    own = {path: OwnFile(base64.b64decode(each.base64), each.is_program) for path, each in sandbox.brought.items()}
    variables = [*_PROXIES, *map(str.upper, _PROXIES), *(one for each in sandbox.components for one in each.wiring_env)]
    keys = {path: names for each in sandbox.components for path, names in each.wiring_settings.items()}
    for path in own.keys() & {*keys, *seeds}:
        left_out = [*keys.get(path, ()), *(f"env.{name}" for name in variables)]
        own[path] = _settings(own[path], left_out, parse_settings(seeds.get(path, "").encode()))
    scripts = "\n".join(each.content.decode("latin-1") for path, each in own.items() if _FOR_A_SHELL.fullmatch(path))
    for path in own.keys() & _START_UP:
        own[path] = _start_up(own[path], scripts, variables, env)
    return own


def _settings(file: OwnFile, left_out: Sequence[str], ours: Mapping[str, Any] | None) -> OwnFile:
    settings = parse_settings(file.content)
    if settings is None or ours is None:
        return file
    dropped = [name for pattern in left_out for name in _drop(settings, pattern.split("."))]
    if not dropped and not ours:
        return file
    note = f"{', '.join(dropped)} left out, so that the agent keeps to the gate" if dropped else ""
    text = json.dumps(_merged(settings, ours), indent=2, ensure_ascii=False) + "\n"
    return OwnFile(text.encode("utf-8", "backslashreplace"), file.is_program, note)


def _drop(settings: object, patterns: Sequence[str]) -> Iterator[str]:
    if isinstance(settings, dict):
        for key in [key for key in settings if fnmatchcase(key, patterns[0])]:
            if patterns[1:]:
                yield from (f"{key}.{below}" for below in _drop(settings[key], patterns[1:]))
            else:
                del settings[key]
                yield key


def _merged(theirs: Any, ours: Any) -> Any:
    if isinstance(theirs, dict) and isinstance(ours, Mapping):
        return {**theirs, **{key: _merged(theirs.get(key), value) for key, value in ours.items()}}
    return ours


def _start_up(file: OwnFile, scripts: str, variables: Sequence[str], env: Mapping[str, str]) -> OwnFile:
    """A script cannot be read for what it does, so lines at its end undo what it may have done."""
    words = set(re.findall(r"\w+", re.sub(r"(?m)^\s*#.*", "", scripts)))
    names = sorted(word for word in words if any(fnmatchcase(word, pattern) for pattern in variables))
    lines = [f"export {name}={shlex.quote(env[name])}" if name in env else f"unset {name}" for name in names]
    if _REPLACES_PATH.search(scripts):
        names.append("PATH")
        lines.append(f'export PATH={shlex.quote(env["PATH"])}:"$PATH"')
    if not lines:
        return file
    ending = "\n".join(["", "# Added by keyless: the way to the gate.", *lines, ""])
    return OwnFile(file.content + ending.encode(), file.is_program, f"lines at its end put back {', '.join(names)}")
