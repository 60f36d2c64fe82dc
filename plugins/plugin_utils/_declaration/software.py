"""What a host installs: for its sandboxes' agents and toolchains, and for `keyless eval`."""

from __future__ import annotations

from dataclasses import replace

from ...module_utils._eval.request import ENGINES, VARIABLE
from ...module_utils._model import values
from ...module_utils._model.host import Host
from ...module_utils._model.reader import Field
from ...module_utils._model.sandbox import Component, Sandbox
from . import releases
from .catalog import Catalog, npm_projects

_PACKAGES = {
    # srt's own needs, and what every agent expects to find. tmux is for `keyless attach`.
    "linux": (
        *("bubblewrap", "socat", "ripgrep", "util-linux", "iproute2"),
        *("git", "git-lfs", "openssh-client", "rsync", "curl", "bash", "tmux"),
    ),
    # git over SSH reaches the gate through socat. The rest comes with macOS and its developer tools.
    "macos": ("socat", "tmux"),
}


def with_software(host: Host, settings: Field, catalog: Catalog, platform: str) -> Host:
    engines = settings[VARIABLE].each(values.one_of(ENGINES))
    if "capsicum" in engines and not host.jails:
        settings[VARIABLE].complain("capsicum needs FreeBSD. Remove it; pyodide runs Python on this host.")
    pyodide = ["pyodide"] * ("pyodide" in engines)
    deno = ["deno"] * bool(pyodide or "deno" in engines)
    host = replace(host, sandboxes=tuple(_equipped(each, host, catalog, platform) for each in host.sandboxes))
    components = [part for each in host.kept for part in (*each.components, *each.linux_builds)]
    projects = npm_projects(each.release or each.npm for each in components)
    if host.jails:
        # npm has no Deno for FreeBSD, so there it is the system's package.
        jails, packages = replace(host.jails, image_projects=projects), (*deno, *["npm"] * len(pyodide))
        # `notify` runs on the host, and FreeBSD comes without bash.
        packages += ("bash",) * any(each.notify for each in host.kept)
        return replace(host, jails=jails, packages=packages, npm_projects=npm_projects(pyodide))
    wanted = (*_PACKAGES[platform], *(name for each in host.kept for name in _packages(each)))
    own = npm_projects([*["srt"] * (host.backend == "srt"), *deno, *pyodide])
    return replace(host, packages=tuple(dict.fromkeys(wanted)), npm_projects={**own, **projects})


def _packages(sandbox: Sandbox) -> list[str]:
    for_its_disk = ("e2fsprogs", "mount") if sandbox.limits.disk else ()
    return [*sandbox.packages, *for_its_disk, *(name for each in sandbox.components for name in each.packages)]


def _equipped(sandbox: Sandbox, host: Host, catalog: Catalog, platform: str) -> Sandbox:
    def on(system: str) -> tuple[Component, ...]:
        *toolchains, agent = catalog.components(sandbox, system)
        agent = replace(agent, needs_linux=system == "freebsd" and releases.needs_linux(sandbox, catalog))
        return (*toolchains, releases.with_release(agent, sandbox.agent_version, bool(host.jails)))

    components = on(platform)
    allows_linux = host.jails and host.jails.linux_runtime and sandbox.builds != "native"
    pairs = zip(on("linux") if allows_linux else (), components)
    linux_builds = tuple(one for one, own in pairs if _is_pinned(one, own))
    unattended = catalog.agents[sandbox.agent].unattended
    return replace(sandbox, components=components, linux_builds=linux_builds, unattended=unattended)


def _is_pinned(linux: Component, native: Component) -> bool:
    """Whether it comes from Node and npm. A Linux distribution's own packages cannot be had in a jail."""
    uses_node = any("$node" in word or "$npm" in word for argv in linux.commands.values() for word in argv if word)
    return uses_node and not linux.conda and set(linux.packages) <= set(native.packages)
