"""What a jail's image holds, and which of its agent and toolchains may be Linux builds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from .catalog import Catalog

Component = Mapping[str, Any]


def contents(sandbox: Mapping[str, Any], packages: Sequence[str], has_linux: bool, catalog: Catalog) -> dict[str, Any]:
    """Only the image's build learns what the repository has. So a component with two builds becomes a choice."""
    image: dict[str, Any] = {"packages": [*packages, *sandbox["packages"]], "npm": {}, "choices": {}}
    components = []
    for native, linux in zip(catalog.components(sandbox, "freebsd"), catalog.components(sandbox, "linux")):
        if has_linux and sandbox["builds"] != "native" and _is_pinned(linux, native):
            image["packages"] += linux["packages"]
            first = None if sandbox["builds"] == "linux" else {"packages": _packages(native), "npm": _projects(native)}
            image["choices"][native["title"]] = {"native": first, "linux": {"npm": _projects(linux)}}
            components.append({**_without_files(native), "linux": _without_files(linux)})
        else:
            image["packages"] += _packages(native)
            image["npm"].update(_projects(native))
            components.append(_without_files(native))
    return {"components": components, "image": image}


def _is_pinned(linux: Component, native: Component) -> bool:
    """Whether it comes from Node and npm. A Linux distribution's own packages cannot be had in a jail."""
    words = [word for argv in linux["commands"].values() for word in argv]
    return any("$node" in word or "$npm" in word for word in words) and set(linux["packages"]) <= set(
        native["packages"]
    )


def _packages(component: Component) -> list[str]:
    return [*component["packages"], *(["node", "npm"] if component["npm"] else [])]


def _projects(component: Component) -> dict[str, dict[str, str]]:
    return {component["npm"]["directory"]: component["npm"]["files"]} if component["npm"] else {}


def _without_files(component: Component) -> dict[str, Any]:
    return {**component, "npm": component["npm"] and component["npm"]["directory"]}
