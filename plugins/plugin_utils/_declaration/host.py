"""All that one sandbox host declares, checked as a whole."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._base.errors import KeylessError
from ...module_utils._gate.ports import DEFAULT_BASE_PORT, PORT_SPAN
from ...module_utils._model import values
from ...module_utils._model.egress import as_address, is_loopback
from ...module_utils._model.fields import BACKENDS, ENFORCED_BY, FIELDS, MAX_ENTRIES, MAX_ON_A_WORKSTATION, unenforced
from ...module_utils._model.read_sandbox import merge_defaults, read_sandbox
from ...module_utils._model.reader import Field
from . import engines, jail_host, macos
from .catalog import Catalog, read_catalog
from .claude_code import read_claude_code
from .upstream import Upstream, read_upstream

_alias_part = values.matching(r"(?!.*\.\.)[A-Za-z0-9][A-Za-z0-9._-]*", "a name of letters, digits, dots and hyphens")


@dataclass(frozen=True)
class Host:
    sandboxes: list[dict[str, Any]]
    catalog: Catalog
    upstream: Upstream | None
    gate: dict[str, Any]
    problems: list[str]
    backend: str
    claude_code: list[dict[str, Any]]
    engines: list[str]


def read_host(
    name: str,
    backends: tuple[str, ...],
    proxy_hosts: Sequence[str],
    variables_of: Callable[[str], Mapping[str, Any]],
) -> Host:
    """`backends` are those that the host may turn out to have."""
    variables = variables_of(name)
    problems: list[str] = []
    settings = Field(variables, "", problems)
    catalog = read_catalog(variables, problems)
    upstream = read_upstream(name, settings, proxy_hosts, variables_of)
    gate = _read_gate(name, settings)
    backend = macos.read_backend(settings, backends)
    port_owners = macos.reserved_ports(variables, gate["base_port"], name in proxy_hosts, upstream)
    sandboxes: list[dict[str, Any]] = []
    fields = declared_entries(variables, problems)
    for field in fields:
        sandbox = read_sandbox(field, catalog)
        sandbox["own_names"] = upstream.own_names_for(sandbox["models"]) if upstream else {}
        if sandbox["name"] and any(other["name"] == sandbox["name"] for other in sandboxes):
            field["name"].complain("two sandboxes on this host have that name. Rename one.")
        if sandbox["state"] != "absent":
            _check_enforceable(field, sandbox, backends)
            _check_models(field, sandbox, upstream)
            _check_egress(field["egress"], sandbox["egress"], upstream, gate["base_port"])
            if "seatbelt" in backends:
                macos.check_ports(field["ports"], sandbox, backend, port_owners)
        sandboxes.append(sandbox)
    if backends == ("jail",):
        jail_host.check(settings, list(zip(fields, sandboxes)), upstream)
    running = sum(sandbox["state"] == "present" for sandbox in sandboxes)
    if "jail" not in backends and running > MAX_ON_A_WORKSTATION:
        settings["sandboxes"].complain(
            f"{running} are present, and a workstation's gate serves {MAX_ON_A_WORKSTATION}. Stop or move some."
        )
    claude_code = read_claude_code(settings["workstation_sandbox_claude_code"], sandboxes, backends == ("seatbelt",))
    evaluators = engines.read_engines(settings, backends == ("jail",))
    return Host(sandboxes, catalog, upstream, gate, list(dict.fromkeys(problems)), backend, claude_code, evaluators)


def _read_gate(host: str, settings: Field) -> dict[str, Any]:
    if "/" in host:
        settings["inventory_hostname"].complain("a / in it would confuse key aliases. Rename the host.")
    return {
        "alias_prefix": f"{settings['gate_deployment'].read(_alias_part, 'default')}/{host}/",
        "base_port": settings["gate_base_port"].read(values.count(1024, 65535 - PORT_SPAN), DEFAULT_BASE_PORT),
        "rotate": settings["gate_rotate_keys"].each(values.line),
        "dns_servers": settings["gate_dns_servers"].each(_address),
        "log_megabytes": settings["gate_log_size"].read(values.size, 10 * 2**20) // 2**20,
        "logs_kept": settings["gate_logs_kept"].read(values.count(1, 1000), 5),
    }


def _address(value: object) -> str:
    address = as_address(values.line(value))
    if address is None or "%" in str(address):
        raise KeylessError(f"{value!r} is not an IP address. Write one, with no port.")
    return str(address)


def declared_entries(variables: Mapping[str, Any], problems: list[str]) -> list[Field]:
    defaults = Field(variables.get("sandbox_defaults"), "sandbox_defaults", problems).decoded()
    inheritable = [name for name in FIELDS if name not in ("name", "discard")]
    for name in ("name", "discard"):
        if not defaults[name].is_empty:
            defaults[name].complain("it cannot be a default. Set it on each sandbox.")
    inherited = {name: defaults[name].value for name in defaults.mapping(FIELDS).names() if name in inheritable}
    declared = Field(variables.get("sandboxes"), "sandboxes", problems).decoded()
    if isinstance(declared.value, Mapping) and "name" not in declared.value:
        if declared.value:
            declared.complain("expected a list. Begin each sandbox with '- name: NAME'.")
        return []
    items = declared.items(split=True)
    if len(items) > MAX_ENTRIES:
        declared.complain(f"it has {len(items)} entries, and a host can list {MAX_ENTRIES}. Remove or move some.")
        return []
    entries = []
    for position, item in enumerate(items, start=1):
        entry = item.value if isinstance(item.value, Mapping) else {"name": item.value}
        named = isinstance(entry.get("name"), str) and entry["name"]
        owner = f"sandbox {entry['name']!r}" if named else f"sandbox number {position}"
        entries.append(Field(merge_defaults(inherited, entry), owner, problems))
    return entries


def _check_enforceable(field: Field, sandbox: dict[str, Any], backends: tuple[str, ...]) -> None:
    for path in unenforced(sandbox, backends):
        here, elsewhere = (" or ".join(BACKENDS[name] for name in names) for names in (backends, ENFORCED_BY[path]))
        field[path].complain(f"{here} cannot enforce it. Remove it, or use {elsewhere}.")


def _check_models(field: Field, sandbox: dict[str, Any], upstream: Upstream | None) -> None:
    if upstream is None and sandbox["models"]:
        field["models"].complain("there is no proxy. Put a host in the group proxy_hosts, or set gate_proxy_url.")
    if upstream is None or upstream.models is None:
        return
    served = {model.name: model for model in upstream.models}
    for name in sandbox["models"]:
        model = served.get(name)
        if model is None:
            field["models"].complain(
                f"the proxy on {upstream.key_host} does not serve {name!r}; keyless_proxy_models lists what it "
                f"serves. {values.suggest(name, served)}"
            )
        elif model.provider == "openai_compatible" and not (
            model.price or model.free or sandbox["budget"]["usd"] is None
        ):
            field["budget"].complain(
                f"{name!r} has no price, so no budget can limit it. "
                "Give the model a price or free: true, or write budget: unlimited."
            )
    # Short ones are stand-ins, such as "none" for a local server.
    provider_keys = [model.api_key for model in upstream.models if len(model.api_key) >= 16]
    for part in ("env", "secrets"):
        for name, value in sandbox[part].items():
            if any(key in value for key in provider_keys):
                field[part][name].complain("it holds one of the proxy's provider keys. Remove it.")


def _check_egress(field: Field, rules: list[list[Any]], upstream: Upstream | None, base_port: int) -> None:
    for host, port in rules:
        if is_loopback(host) and base_port <= port < base_port + PORT_SPAN:
            field.complain(f"port {port} on this host belongs to the gate and other sandboxes. Use another port.")
        elif upstream and port == upstream.port and _same_host(host, upstream.address):
            field.complain(f"port {port} there is the proxy, admin routes included. Remove it: `models` grants models.")


def _same_host(one: str, other: str) -> bool:
    return one == other.lower() or (is_loopback(one) and is_loopback(other))
