"""What each preset stands for. The host keeps it, so that `keyless allow` takes presets as `egress` does."""

from __future__ import annotations

from typing import Any

from .._base import files, state
from .._model.host import Host
from . import store

_FILE = store.STATE / "presets.json"
FORMAT = state.of_keys("presets")


def entry(host: Host) -> files.Entry:
    return FORMAT.entry(_FILE, {"presets": host.presets})


def load() -> dict[str, Any]:
    return dict((FORMAT.load(_FILE) or {}).get("presets", {}))
