"""`agent_version`: another release of the agent than the one that the catalog pins."""

from __future__ import annotations

import json
from dataclasses import replace

from ...module_utils._model.reader import Field
from ...module_utils._model.sandbox import Component, Sandbox
from .catalog import Catalog, npm_projects


def with_release(agent: Component, version: str | None, in_a_jail: bool) -> Component:
    if not version or not agent.npm:
        return agent
    ((package, pinned),) = json.loads(npm_projects([agent.npm])[agent.npm]["package.json"])["dependencies"].items()
    if version == pinned:
        return agent
    project = f"{package}@{version}".replace("/", "+")
    # A jail that keeps an older image must still find its agent, so there the directory keeps its name.
    return replace(agent, release=project, npm=agent.npm if in_a_jail else project)


def needs_linux(sandbox: Sandbox, catalog: Catalog) -> bool:
    """Whether, in a jail, only the Linux build of its agent will do."""
    linux, native = (catalog.agents[sandbox.agent].by_platform[name] for name in ("linux", "freebsd"))
    has_native = native.commands or set(native.packages) - set(linux.packages)
    return bool(linux.npm and not native.npm and (sandbox.agent_version or not has_native))


def check(field: Field, sandbox: Sandbox, catalog: Catalog, platform: str, has_linuxulator: bool) -> None:
    agent, version = catalog.agents[sandbox.agent], sandbox.agent_version
    if platform == "freebsd" and needs_linux(sandbox, catalog):
        if not has_linuxulator or sandbox.builds == "native":
            cause = "FreeBSD's packages offer no choice of release" if version else "it has no build for FreeBSD here"
            remedy = "Remove builds: native" if has_linuxulator else "Set host_bootstrap_linux: true for this host"
            field["agent_version" if version else "agent"].complain(f"{cause}. {remedy}, to run the Linux build.")
    elif version and not agent.by_platform[platform].npm:
        field["agent_version"].complain(
            f"the agent {sandbox.agent} has no npm package, so there is no release to choose. Remove it."
        )
    if version and agent.min_version and _numbers(version) < _numbers(agent.min_version):
        field["agent_version"].complain(
            f"{sandbox.agent} was packaged in another way before {agent.min_version}. Choose that or a later one."
        )


def _numbers(version: str) -> list[int]:
    return [int(part) for part in version.partition("-")[0].split(".")]
