"""One prepared jail for each distinct set of packages. Sandboxes are clones of its snapshot."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._systems.bastille import jails
from ..._systems.bastille.host import Host
from ..._systems.bastille.spec import Jail
from .keeper import IMAGE_PREFIX

OWNER = "keyless-image"
SNAPSHOT = "ready"


@dataclass(frozen=True)
class Image:
    release: str
    packages: list[str]
    #: The files of each npm project, by directory.
    npm: dict[str, dict[str, str]]
    generation: str
    #: The components that have a Linux build too, by title: what the `native` and the `linux` one need.
    choices: dict[str, Any]
    #: The files that Linux builds need, if the host allows those.
    linux_runtime: Mapping[str, Any] | None

    @property
    def name(self) -> str:
        linux = [self.choices, self.linux_runtime] if self.choices else []
        content = json.dumps([self.release, self.packages, self.npm, self.generation, *linux], sort_keys=True)
        return IMAGE_PREFIX + hashlib.sha256(content.encode()).hexdigest()[:10]

    @property
    def source(self) -> str:
        return f"{self.name}@{SNAPSHOT}"


def of(sandbox: Mapping[str, Any], release: str, settings: Mapping[str, Any]) -> Image:
    contents = sandbox["image"]
    packages = sorted(set(contents["packages"]))
    return Image(release, packages, contents["npm"], settings["generation"], contents["choices"], settings["linux"])


def is_ready(image: Image, host: Host) -> bool:
    return image.name in host.jails and host.dataset(image.name, f"/root@{SNAPSHOT}") is not None


def unused(host: Host, wanted: set[str]) -> list[str]:
    ours = (name for name, jail in host.jails.items() if jail.owner == OWNER and name not in wanted)
    return [name for name in ours if not ((ready := host.dataset(name, f"/root@{SNAPSHOT}")) and ready.clones)]


def destroy(name: str) -> None:
    jails.converge([Jail(name, "absent", OWNER, force=True)])
