"""A host's declaration, in the shapes that the roles hand to their modules."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from . import engines, jail_host, macos
from .catalog import locked_npm_projects
from .host import Host, read_host

_TOOLS = "tools"
# srt's own needs, and what every agent expects to find.
_PACKAGES = ["bubblewrap", "socat", "ripgrep", "util-linux", "iproute2", "git", "openssh-client", "curl", "bash"]
# For `keyless attach`.
_TMUX = "tmux"


def for_host(
    name: str, groups: Mapping[str, Sequence[str]], variables_of: Callable[[str], Mapping[str, Any]]
) -> dict[str, Any]:
    has_jails = name in groups.get("jail_hosts", [])
    backends = ("jail",) if has_jails else macos.workstation_backends(variables_of(name))
    host = read_host(name, backends, groups.get("proxy_hosts", []), variables_of)
    upstream = dataclasses.asdict(host.upstream) if host.upstream else {}
    result = {
        "problems": host.problems,
        "gate": host.gate,
        "claude_code": host.claude_code,
        "upstream": {key: upstream[key] for key in ("address", "port", "tls", "certificate_name") if upstream},
        "key_service": {key: upstream[key] for key in ("key_host", "key_url", "managed", "own_names") if upstream},
    }
    if has_jails:
        return {
            **result,
            "engines": engines.for_jail_host(host.engines),
            **jail_host.role_input(variables_of(name), [] if host.problems else host.sandboxes, host.catalog),
        }
    return (
        result
        if host.problems
        else {**result, **_sandboxes(host, "macos" if macos.is_mac(variables_of(name)) else "linux")}
    )


def _sandboxes(host: Host, platform: str) -> dict[str, Any]:
    packages = [*(macos.FORMULAE if platform == "macos" else _PACKAGES), _TMUX]
    npm_projects = {f"{_TOOLS}/srt": locked_npm_projects()["srt"]} if host.backend == "srt" else {}
    npm_projects.update({f"{_TOOLS}/{name}": files for name, files in engines.npm_projects(host.engines).items()})
    sandboxes = []
    for sandbox in host.sandboxes:
        components = host.catalog.components(sandbox, platform) if sandbox["state"] != "absent" else []
        packages += sandbox["packages"] if sandbox["state"] != "absent" else []
        for component in components:
            packages += component["packages"]
            if component["npm"]:
                npm_projects[f"{_TOOLS}/{component['npm']['directory']}"] = component["npm"]["files"]
        named = [{**component, "npm": component["npm"] and component["npm"]["directory"]} for component in components]
        sandboxes.append({**{key: value for key, value in sandbox.items() if key != "secrets"}, "components": named})
        sandboxes[-1]["backend"] = host.backend
    return {
        "sandboxes": sandboxes,
        "secrets": {sandbox["name"]: sandbox["secrets"] for sandbox in host.sandboxes},
        "packages": list(dict.fromkeys(packages)),
        "npm_projects": npm_projects,
    }
