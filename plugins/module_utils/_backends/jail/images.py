"""One prepared jail for each distinct set of packages. Sandboxes are clones of its snapshot."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..._model.host import JailSettings, Projects
from ..._model.sandbox import Component, Sandbox
from ..._systems.bastille import jails
from ..._systems.bastille.host import Host
from ..._systems.bastille.spec import Jail
from ..._systems.zfs import datasets
from ..._systems.zfs.plan import snapshots_of
from . import origins
from .keeper import IMAGE_PREFIX

OWNER = "keyless-image"
SNAPSHOT = "ready"


class Build(NamedTuple):
    packages: list[str]
    npm: Projects


class Choice(NamedTuple):
    native: Build | None
    linux: Projects


@dataclass(frozen=True)
class Image:
    release: str
    packages: list[str]
    npm: Projects
    generation: str
    #: The components that have a Linux build too, by title.
    choices: dict[str, Choice]
    #: The files that Linux builds need, if the host allows those.
    linux_runtime: Mapping[str, Any] | None

    @property
    def name(self) -> str:
        """Hosts have images under these names, so what is hashed keeps its form."""
        choices = {
            title: {"native": each.native and each.native._asdict(), "linux": {"npm": each.linux}}
            for title, each in self.choices.items()
        }
        linux = [choices, self.linux_runtime] if self.choices else []
        content = json.dumps([self.release, self.packages, self.npm, self.generation, *linux], sort_keys=True)
        return IMAGE_PREFIX + hashlib.sha256(content.encode()).hexdigest()[:10]

    @property
    def title(self) -> str:
        return f"the image {self.name}: {', '.join([*self.packages, *self.choices])}"

    @property
    def source(self) -> str:
        return f"{self.name}@{SNAPSHOT}"


def of(sandbox: Sandbox, release: str, settings: JailSettings) -> Image:
    """Only the image's build learns what the repository has. So a component with two builds becomes a choice."""

    def needs(component: Component) -> Build:
        projects = settings.image_projects
        npm = {component.npm: dict(projects[component.release or component.npm])} if component.npm else {}
        return Build([*component.packages, *(["node", "npm"] if npm else [])], npm)

    packages, choices = {*settings.packages, *sandbox.packages}, {}
    npm: dict[str, Mapping[str, str]] = {}
    linux_builds = {each.title: each for each in sandbox.linux_builds}
    for component in sandbox.components:
        if linux := linux_builds.get(component.title):
            packages.update(linux.packages)
            native = None if sandbox.builds == "linux" or component.needs_linux else needs(component)
            choices[component.title] = Choice(native, needs(linux).npm)
        else:
            packages.update(needs(component).packages)
            npm.update(needs(component).npm)
    return Image(release, sorted(packages), npm, settings.generation, choices, settings.linux_runtime)


def is_ready(image: Image, host: Host) -> bool:
    return image.name in host.jails and host.dataset(image.name, f"/root@{SNAPSHOT}") is not None


def _descendants(image: str, host: Host) -> set[str]:
    """The clones of the image's snapshot, and theirs, since a copy is a clone of a sandbox."""
    ready = host.dataset(image, f"/root@{SNAPSHOT}")
    found, waiting = set(), list(ready.clones if ready else ())
    while waiting:
        found.add(clone := waiting.pop())
        waiting += [each for snapshot in snapshots_of(clone, host.datasets) for each in snapshot.clones]
    return found


def is_behind(image: Image, jail: str, host: Host) -> bool:
    return f"{host.config.dataset(jail)}/root" in _descendants(image.name, host)


def unused(host: Host, wanted: Collection[str], going: Collection[str]) -> list[str]:
    """`going` are jails that a dry run has not deleted."""
    gone = {f"{host.config.dataset(name)}/root" for name in going}
    ours = (name for name, jail in host.jails.items() if jail.owner == OWNER and name not in wanted)
    gone |= {each.name for each in datasets.subtree(origins.shelf(host.config), host.datasets)}
    return [name for name in ours if not _descendants(name, host) - gone]


def destroy(name: str) -> None:
    jails.converge([Jail(name, "absent", OWNER, force=True)])
