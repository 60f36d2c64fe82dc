"""Which models the proxy serves, what stands behind them, and which of them a budget cannot limit."""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import retirement
from .client import Client, StatusError
from .keys import ALL_MODELS

_FREE_PROVIDERS = ("ollama/", "ollama_chat/")
GUARD_VERSION = 3
_HOOKS = ("keyless_guard", "keyless_budget", "keyless_http")


@dataclass(frozen=True)
class Models:
    """Names may hold `*`. `groups` maps each of LiteLLM's access groups to its members."""

    served: Sequence[str]
    unpriced: Sequence[str] = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # The provider's name for a model, where it has just one and that differs.
    own_names: Mapping[str, str] = field(default_factory=dict)
    # Names, each with its warning.
    retiring: Sequence[tuple[str, str]] = ()

    def _patterns(self, name: str) -> Sequence[str]:
        return ["*"] if name == ALL_MODELS else [name, *self.groups.get(name, ())]

    def _reached(self, names: Sequence[str], among: Sequence[str]) -> list[str]:
        patterns = [pattern for name in names for pattern in self._patterns(name)]
        return [model for model in among if any(_overlap(model, pattern) for pattern in patterns)]

    def warnings(self, names: Sequence[str]) -> list[str]:
        return [warning for model, warning in self.retiring if self._reached(names, [model])]

    def problems(self, names: Sequence[str], *, listed: bool, budget: float | None) -> list[str]:
        """What is wrong with a key for these models. Names are checked only if the task `listed` them."""
        problems = []
        for name in names if listed else ():
            if not self._reached([name], self.served):
                nearest = difflib.get_close_matches(name.lower(), self.served, n=1, cutoff=0)
                advice = f"The nearest that it serves is {nearest[0]!r}." if nearest else "It serves none."
                problems.append(f"The proxy serves no model {name!r}. {advice}")
        unpriced = self._reached(names, self.unpriced)
        if budget and unpriced:
            problems.append(
                f"max_budget cannot limit {', '.join(unpriced)}: the proxy knows no price. Give it one (`price` in "
                "keyless_proxy_models; input_cost_per_token and output_cost_per_token in LiteLLM's own settings), "
                "or drop the model or the budget (for a sandbox, budget: unlimited)."
            )
        return problems


def _matches(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name))


def _overlap(one: str, other: str) -> bool:
    if "*" not in one or "*" not in other:
        return _matches(one, other) or _matches(other, one)
    heads = sorted((pattern.partition("*")[0] for pattern in (one, other)), key=len)
    tails = sorted((pattern.rpartition("*")[2] for pattern in (one, other)), key=len)
    return heads[1].startswith(heads[0]) and tails[1].endswith(tails[0])


def is_unpriced(deployment: Mapping[str, Any]) -> bool:
    """Judge an entry of /model/info. It shows an unknown price as zero, so only a configured zero counts as free."""
    params, info = deployment.get("litellm_params") or {}, deployment.get("model_info") or {}
    if str(params.get("model")).startswith(_FREE_PROVIDERS):
        return False
    configured = any("cost_per" in name and value is not None for name, value in params.items())
    return not configured and not any("cost_per" in name and value for name, value in info.items())


def own_names(deployments: Sequence[Mapping[str, Any]]) -> dict[str, str]:
    """From the entries of /model/info, which write a model as PROVIDER/NAME or as NAME."""
    behind: dict[str, set[str]] = {}
    for deployment in deployments:
        model = (deployment.get("litellm_params") or {}).get("model") or deployment["model_name"]
        behind.setdefault(deployment["model_name"], set()).add(model.split("/", 1)[-1])
    return {name: own for name, (own, *others) in behind.items() if not others and own != name.split("/", 1)[-1]}


@dataclass(frozen=True)
class Guard:
    """The collection's request hook."""

    unpriced: Sequence[str]
    follows_aliases: bool
    # The files that LiteLLM should load beside the guard, and the guard's own if it is old.
    files_to_copy: Sequence[str] = ()


def read_guard(client: Client) -> Guard | None:
    try:
        reply = client.get("/keyless/guard")
    except StatusError as error:
        if error.status == 404:
            return None
        raise
    if not reply.get("guard"):
        return None
    loaded = [*reply.get("hooks", ()), *(["keyless_guard"] if reply["guard"] >= GUARD_VERSION else [])]
    lacking = [f"{name}.py" for name in _HOOKS if name not in loaded]
    return Guard(client.items(reply, "unpriced_models"), reply["guard"] != 1, lacking)


def _read_retiring(client: Client) -> Sequence[tuple[str, str]]:
    try:
        return retirement.warnings(client.get(retirement.ROUTE))
    except StatusError:
        # A mere warning must not keep a key from being revoked.
        return ()


def read_models(client: Client, unpriced: Sequence[str] | None) -> Models:
    served = {model["id"] for model in client.items(client.get("/v1/models", return_wildcard_routes="true"), "data")}
    # With no models at all, /model/info fails.
    deployments = client.items(client.get("/model/info"), "data") if served else []
    groups: dict[str, list[str]] = {}
    for deployment in deployments:
        for group in (deployment.get("model_info") or {}).get("access_groups") or ():
            groups.setdefault(group, []).append(deployment["model_name"])
    if unpriced is None:
        unpriced = sorted({deployment["model_name"] for deployment in deployments if is_unpriced(deployment)})
    return Models(sorted(served), unpriced, groups, own_names(deployments), _read_retiring(client))
