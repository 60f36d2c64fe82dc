"""What `keyless verify` asks the proxy, with a sandbox's own key. No request here can reach a provider."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from .._base import http
from .._base.errors import KeylessError
from .._gate import declared_keys, spend, wanted
from .._gate import store as gate_store
from .._systems.litellm.keys import Key
from .checks import Row, row

Ask = Callable[[str, "Mapping[str, Any] | None"], http.Reply]

KEY, GUARD = "its key at the proxy", "the guard"
_IMAGE = {"type": "image_url", "image_url": {"url": "https://keyless-verify.invalid/"}}
_ALWAYS_PERMITTED = {
    "messages": [{"role": "user", "content": "https://keyless-verify.invalid/"}],
    "tools": [{"type": "function", "function": {"name": "own"}}],
}
# For each feature, a part of a request that needs it.
_USES: Mapping[str, Mapping[str, Any]] = {
    "client_credentials": {"extra_headers": {"x-keyless-verify": "1"}},
    "mcp_servers": {"mcp_servers": [{"type": "url", "url": "https://keyless-verify.invalid/"}]},
    "remote_media": {"messages": [{"role": "user", "content": [_IMAGE]}]},
    "web_tools": {"tools": [{"type": "web_search"}]},
}
# LiteLLM's other ways to grant a key something. No declaration sets them, and what they grant is stored elsewhere.
_OTHER_GRANTS = ("access_group_ids", "config", "object_permission_id", "permissions", "router_settings")


def rows(name: str) -> list[Row]:
    try:
        gate, declared = wanted.load(), declared_keys.load()
        upstream, holder = gate.upstream, gate.key_holder(name)
        key = gate_store.load_key(holder)
        if not (upstream and key and holder in declared.settings):
            raise KeylessError("This host has no record of it. Run site.yml, or the role gate.")

        def ask(path: str, body: Mapping[str, Any] | None) -> http.Reply:
            return spend.ask(upstream, key, path, body)

        settings = declared.settings[holder]
        granted = settings["metadata"]["keyless_allow"]
        # With every feature granted, the guard has nothing to refuse.
        guard = [probe_guard(ask, granted, declared.proxy_is_ours)] if set(_USES) - set(granted) else []
        return [compare_key(ask, settings), *guard]
    except KeylessError as error:
        return [row(check, "unknown", str(error)) for check in (KEY, GUARD)]


def compare_key(ask: Ask, declared: Mapping[str, Any]) -> Row:
    reply = ask("/key/info", None)
    stored = (reply.json() or {}).get("info")
    if reply.status != 200 or not isinstance(stored, dict):
        return row(KEY, "unknown", f"the proxy does not describe it (HTTP {reply.status}). Run site.yml.")
    found = Key(stored).settings()
    faults = [
        f"{name} is {json.dumps(found[name])}, and should be {json.dumps(value)}"
        for name, value in declared.items()
        if name in found and _unordered(found[name]) != _unordered(value)
    ]
    if faults:
        return row(KEY, "fail", f"{'; '.join(faults)}. Run site.yml.")
    if others := [name for name in _OTHER_GRANTS if stored.get(name)]:
        return row(KEY, "partial", f"it is as declared, and also has {', '.join(others)}, which may grant more")
    return row(KEY, "pass", "its budget, rate limit, models, routes and provider features are as declared")


def _unordered(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _unordered(inner) for name, inner in value.items()}
    return sorted(set(map(json.dumps, value))) if isinstance(value, list) else value


def probe_guard(ask: Ask, granted: list[str], is_required: bool) -> Row:
    """The guard judges the body of a request for the list of models as it does a model call's, and nothing else does.

    So even with no guard the probe costs nothing, and it works when the budget or the rate limit is used up.
    """

    def using(features: set[str]) -> http.Reply:
        parts = (_ALWAYS_PERMITTED, *(_USES[one] for one in sorted(features)))
        return ask("/v1/models", {field: value for part in parts for field, value in part.items()})

    withheld = set(_USES) - set(granted)
    answer, control = using(withheld), using(set(_USES) - withheld)
    named = set(re.findall(r"needs (\w+)", answer.body.decode("latin-1")))
    is_guarded = answer.status == 403 and bool(named)
    if answer.status == 200 and not is_required:
        return row(GUARD, "open", f"this LiteLLM allows {_listed(withheld)}. Add the guard to it.")
    if answer.status == 200 or (is_guarded and withheld - named):
        return row(GUARD, "fail", f"not refused: {_listed(withheld - named)}. Run site.yml.")
    if control.status != 200:
        return row(GUARD, "unknown", f"the control failed (a permitted request passes): HTTP {control.status}")
    if not is_guarded:
        return row(GUARD, "unknown", f"no clear answer: HTTP {answer.status}")
    return row(GUARD, "pass", f"refused {_listed(withheld)}, while a permitted request passes")


def _listed(features: set[str]) -> str:
    return ", ".join(sorted(features))
