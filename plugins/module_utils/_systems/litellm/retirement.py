"""Which of the proxy's models their providers have retired, or soon will, by LiteLLM's own table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

NOTICE_DAYS = 90
ROUTE = f"/model/deprecations?warn_within_days={NOTICE_DAYS}"


def warnings(reply: Mapping[str, Any]) -> list[tuple[str, str]]:
    """From the answer to ROUTE: each model's name, and what to tell the operator."""
    return [
        (entry["model_name"], _warning(entry, verb))
        for group, verb in (("deprecated", "was retired"), ("imminent", "will be retired"))
        for entry in reply.get(group) or ()
    ]


def _warning(entry: Mapping[str, Any], verb: str) -> str:
    name, behind, successor = entry["model_name"], entry.get("litellm_model"), entry.get("successor_model")
    return (
        f"The model {name}{f' ({behind})' if behind and behind != name else ''} {verb} on "
        f"{entry['deprecation_date']}, by LiteLLM's table. Have the proxy serve another in its place"
        f"{f', such as {successor}' if successor else ''}."
    )
