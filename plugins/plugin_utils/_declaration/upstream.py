"""Which LiteLLM a host's gate forwards to, and how."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from ...module_utils._base.errors import KeylessError
from ...module_utils._base.listeners import local_address
from ...module_utils._model import values
from ...module_utils._model.egress import authority, is_loopback
from ...module_utils._model.fingerprints import RemoteKeys, remote_keys
from ...module_utils._model.host import Upstream
from ...module_utils._model.read_settings import MODEL_NAME
from ...module_utils._model.reader import Field
from ...module_utils._proxy.settings import Model
from .._proxy_settings import read_proxy

_MANAGED_CERTIFICATE_NAME = "keyless-proxy"
_host = values.matching(r"[A-Za-z0-9_][A-Za-z0-9._-]*|[0-9A-Fa-f:.]+", "a host name or an address")
_model_name = values.matching(MODEL_NAME, "the provider's name for one model")


@dataclass(frozen=True)
class Proxy:
    upstream: Upstream
    # Where `litellm_key` runs, and the URL from there.
    key_host: str
    key_url: str
    managed: bool
    # The provider's name for each model, as far as the inventory tells.
    own_names: dict[str, str]
    # None where only the running proxy can tell.
    models: Sequence[Model] | None = None
    remote_keys: RemoteKeys = field(default_factory=RemoteKeys)

    def own_names_for(self, listed: Sequence[str]) -> dict[str, str]:
        """Those that one key can answer to. A name leads to one model, and a listed name keeps its meaning."""
        usable: dict[str, str] = {}
        for name in listed:
            own = self.own_names.get(name, name)
            if own not in listed and own not in usable.values():
                usable[name] = own
        return usable


def read_proxy_of(
    host: str, settings: Field, proxy_hosts: Sequence[str], variables_of: Callable[[str], Mapping[str, Any]]
) -> Proxy | None:
    """`settings` holds the host's variables. With no proxy in the inventory, there is no upstream."""
    chosen = settings["gate_proxy_host"]
    if not settings["gate_proxy_url"].is_empty:
        return _existing(settings, chosen.read(values.line, "localhost"))
    if not settings["gate_proxy_models"].is_empty:
        settings["gate_proxy_models"].complain("it is for gate_proxy_url only. Give `model` in keyless_proxy_models.")
    if chosen.is_empty and host not in proxy_hosts and len(proxy_hosts) > 1:
        chosen.complain(f"there are several proxy_hosts. Set it to one of: {', '.join(proxy_hosts)}.")
    default = host if host in proxy_hosts else next(iter(proxy_hosts), None)
    proxy_host = chosen.read(values.one_of(proxy_hosts), default)
    if proxy_host is None:
        return None
    proxy = read_proxy(variables_of(proxy_host))
    local = local_address(proxy.listen)
    address = local if proxy_host == host else proxy.address
    if proxy_host != host and is_loopback(address) and not _same_machine(settings.value, variables_of(proxy_host)):
        chosen.complain(
            f"the proxy on {proxy_host} listens on loopback, which this host cannot reach. "
            f"Set keyless_proxy_listen there to an address on your network."
        )
    return Proxy(
        Upstream(chosen.holding(address).read(_host, ""), proxy.port, proxy.tls, _MANAGED_CERTIFICATE_NAME),
        key_host=proxy_host,
        key_url=f"{'https' if proxy.tls else 'http'}://{authority(local, proxy.port)}",
        managed=True,
        own_names={model.name: model.model for model in proxy.models if re.fullmatch(MODEL_NAME, model.model)},
        models=proxy.models,
        remote_keys=RemoteKeys() if proxy_host == host else _keys_of(proxy.models),
    )


def _keys_of(models: Sequence[Model]) -> RemoteKeys:
    kept = tuple(model.name for model in models if model.keep_key and not model.api_key)
    return remote_keys({model.name: model.api_key for model in models}, kept)


def _same_machine(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    return one.get("ansible_connection") == other.get("ansible_connection") == "local"


def _existing(settings: Field, key_host: str) -> Proxy | None:
    if settings["gate_proxy_master_key"].is_empty:
        settings["gate_proxy_master_key"].complain("gate_proxy_url needs it. Add it, from a vault.")
    location = settings["gate_proxy_url"].read(_location)
    if location is None:
        return None
    url, address, port, tls = location
    if not tls and not is_loopback(address) and not settings["gate_proxy_allow_plaintext"].read(values.boolean):
        settings["gate_proxy_url"].complain(
            "keys would cross the network unencrypted. Use https, or set gate_proxy_allow_plaintext: true."
        )
    models = settings["gate_proxy_models"].decoded()
    own_names = {str(name): models[name].read(_model_name, str(name)) for name in models.names()}
    master = {"gate_proxy_master_key": str(settings["gate_proxy_master_key"].value or "")}
    keys = remote_keys(master, unseen=("the provider keys of your LiteLLM",))
    upstream = Upstream(address, port, tls, address)
    return Proxy(upstream, key_host, url, managed=False, own_names=own_names, remote_keys=keys)


def _location(value: object) -> tuple[str, str, int, bool]:
    malformed = KeylessError("expected the proxy's root, such as https://llm.example.org:4000, with no path or user.")
    try:
        url = urlsplit(values.line(value))
        tls = url.scheme == "https"
        port = url.port or (443 if tls else 80)
    except ValueError as error:
        raise malformed from error
    is_root = url.path in ("", "/", "/v1", "/v1/") and not url.query
    if url.scheme not in ("http", "https") or "@" in url.netloc or not is_root:
        raise malformed
    return f"{url.scheme}://{url.netloc}", _host(url.hostname or ""), port, tls
