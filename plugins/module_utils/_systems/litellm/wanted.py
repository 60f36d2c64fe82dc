"""The keys that a task asks for, checked before the proxy is contacted."""

from __future__ import annotations

import math
import os
import re
import secrets
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._base.errors import KeylessError, prefixed
from ..._model.durations import check_budget_duration, check_duration
from .client import read_secret
from .keys import LIMITS, MARK, hash_secret

KEY_OPTIONS: dict[str, dict[str, Any]] = {
    "alias": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "blocked", "absent"], "default": "present"},
    "key": {"type": "str", "no_log": True},
    "key_file": {"type": "path", "no_log": False},
    "rotate": {"type": "bool", "default": False},
    "models": {"type": "list", "elements": "str"},
    "model_aliases": {"type": "dict"},
    "allowed_routes": {"type": "list", "elements": "str"},
    "max_budget": {"type": "float"},
    "budget_duration": {"type": "str"},
    "duration": {"type": "str"},
    "rpm_limit": {"type": "int"},
    "tpm_limit": {"type": "int"},
    "max_parallel_requests": {"type": "int"},
    "metadata": {"type": "dict"},
}
SETTINGS = ("models", "model_aliases", "allowed_routes", *LIMITS, "duration", "metadata")


@dataclass(frozen=True)
class Wanted:
    """`settings` holds only the options that the task gave."""

    alias: str
    state: str = "present"
    settings: Mapping[str, Any] = field(default_factory=dict)
    secret: str | None = field(default=None, repr=False)
    key_file: Path | None = None
    secret_is_new: bool = False

    @property
    def hash(self) -> str | None:
        return hash_secret(self.secret) if self.secret else None


def _checked_secret(secret: str, source: object) -> str:
    if not re.fullmatch(r"sk-[!-~]{13,}", secret):
        raise KeylessError(f"{source} must hold one word of 16 or more ASCII characters that begins with sk-.")
    return secret


def _secret(options: Mapping[str, Any]) -> tuple[str | None, bool]:
    """The secret, and whether it was made just now."""
    if options["key"] is not None and options["key_file"]:
        raise KeylessError("Give only one of key and key_file.")
    if options["rotate"] and not options["key_file"]:
        raise KeylessError("rotate needs key_file, to hold the new secret. With key, give another secret instead.")
    if not options["key_file"]:
        unused = options["key"] is None or options["state"] == "absent"
        return None if unused else _checked_secret(options["key"].strip(), "key"), False
    try:
        stored = read_secret(Path(options["key_file"]))
    except FileNotFoundError:
        stored = ""
    if options["state"] == "absent":
        return stored or None, False
    if stored:
        _checked_secret(stored, options["key_file"])
    if stored and not options["rotate"]:
        return stored, False
    return f"sk-{secrets.token_urlsafe(32)}", True


def _settings(options: Mapping[str, Any], given: Collection[str]) -> dict[str, Any]:
    settings = {name: options[name] for name in SETTINGS if name in given or options[name] is not None}
    for name, check in (("duration", check_duration), ("budget_duration", check_budget_duration)):
        if settings.get(name) is not None:
            with prefixed(f"{name}:"):
                check(settings[name])
    for name in ("max_budget", "rpm_limit", "tpm_limit", "max_parallel_requests"):
        if settings.get(name) is not None and not 0 <= settings[name] < math.inf:
            raise KeylessError(f"{name} must be zero or more, or null for no limit.")
    routes = settings.get("allowed_routes")
    if routes == []:
        raise KeylessError("An empty allowed_routes would open every route. List some, or give null for the default.")
    for route in routes or []:
        if not re.fullmatch(r"/\S+|[a-z_]+_routes", route):
            raise KeylessError(f"allowed_routes: {route!r} is not a route. Write a path, such as /v1/embeddings.")
    aliases = settings.get("model_aliases") or {}
    for alias, model in aliases.items():
        if not isinstance(model, str) or not model.strip():
            raise KeylessError(f"model_aliases: {alias!r} must lead to the name of one model.")
        if aliases.get(model, model) != model:
            # LiteLLM would follow both, and the guard would judge the wrong model.
            raise KeylessError(f"model_aliases: {alias!r} leads to {model!r}, which is an alias too. Name the model.")
    if MARK in (settings.get("metadata") or {}):
        raise KeylessError(f"metadata.{MARK} is this module's own. Choose another name.")
    for name in ("models", "allowed_routes"):
        if settings.get(name):
            settings[name] = sorted({item.strip() for item in settings[name]})
    return settings


def parse_key(options: Mapping[str, Any], given: Collection[str]) -> Wanted:
    alias = options["alias"]
    if not alias or alias != alias.strip() or not alias.isprintable() or ".." in re.split(r"[/\\]", alias):
        raise KeylessError("alias must be one line of text, with no space at either end and no .. between slashes.")
    secret, is_new = _secret(options)
    key_file = Path(os.path.realpath(options["key_file"])) if options["key_file"] else None
    settings = {} if options["state"] == "absent" else _settings(options, given)
    return Wanted(alias, options["state"], settings, secret, key_file, is_new)


def _clashes(wanted: Sequence[Wanted], master_key: str) -> list[str]:
    aliases = Counter(want.alias for want in wanted)
    problems = [f"{alias!r} is listed {count} times. List it once." for alias, count in aliases.items() if count > 1]
    owners: dict[object, str] = {}
    for want in wanted:
        if want.secret == master_key:
            problems.append(f"{want.alias!r}: Its secret is the master key. Give it one of its own.")
        source = want.key_file if want.secret_is_new else want.secret
        if want.state != "absent" and source and owners.setdefault(source, want.alias) != want.alias:
            problems.append(f"{want.alias!r} and {owners[source]!r} have the same secret. Give each its own.")
    return problems


def refuse(problems: Sequence[str]) -> None:
    if problems:
        raise KeylessError("\n".join([*problems, "Nothing was changed."]))


def parse(params: Mapping[str, Any], given: Mapping[str, Any], master_key: str) -> list[Wanted]:
    """`params` are the validated options, and `given` the same as the task wrote them."""
    if params["purge"] and (params["aggregate"] is None or not (params["purge_prefix"] or "").strip()):
        raise KeylessError(
            "purge needs aggregate (the keys to keep, even if none) and a purge_prefix that is not empty."
        )
    if params["aggregate"] is None:
        if params["alias"] is None:
            raise KeylessError("Give alias for one key, or aggregate for a list of keys.")
        entries = [(params, given)]
    else:
        stray = [name for name, option in KEY_OPTIONS.items() if params[name] != option.get("default")]
        if stray:
            raise KeylessError(f"With aggregate, put {', '.join(stray)} in each of its entries, not beside it.")
        written = given["aggregate"]
        if not isinstance(written, list) or not all(isinstance(entry, dict) for entry in written):
            raise KeylessError("aggregate must be a list of mappings.")
        entries = list(zip(params["aggregate"], written))
    wanted, problems = [], []
    for options, names in entries:
        try:
            wanted.append(parse_key(options, names))
        except (KeylessError, OSError) as error:
            problems.append(f"{options['alias']!r}: {error}")
    refuse(problems + _clashes(wanted, master_key))
    return wanted
