"""The part of a sandbox's declaration that its host keeps, so that `keyless` can explain and check it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_KEPT = ("name", "workspace", "mounts", "limits", "direct", "git", "env")


def kept_on_host(sandbox: Mapping[str, Any]) -> dict[str, Any]:
    return {field: sandbox[field] for field in _KEPT}
