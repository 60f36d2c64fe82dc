"""What was declared about the proxy's keys. The host keeps it for `keyless verify`, and it holds no secret."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .._base import files, records, state
from .._base.errors import KeylessError
from .._model.fingerprints import RemoteKeys
from .._model.host import Host
from . import keys, store

_FILE = store.STATE / "declared-keys.json"


@dataclass(frozen=True)
class DeclaredKeys:
    #: By sandbox, in the terms of the module litellm_key.
    settings: Mapping[str, Mapping[str, Any]]
    #: An existing LiteLLM may lack the guard.
    proxy_is_ours: bool
    remote: RemoteKeys


FORMAT: state.Format[DeclaredKeys] = state.Format(
    lambda declared: records.pick(declared, "settings", "proxy_is_ours", "remote"),
    lambda stored: records.from_json(DeclaredKeys, stored),
)


def entry(host: Host) -> files.Entry:
    settings = {each.name: keys.settings(each) for each in host.kept if host.upstream}
    return FORMAT.entry(_FILE, DeclaredKeys(settings, host.proxy_is_ours, host.remote_keys))


def load() -> DeclaredKeys:
    declared = FORMAT.load(_FILE)
    if declared is None:
        raise KeylessError("This host has no record of what was declared for the keys. Run site.yml, or the role gate.")
    return declared
