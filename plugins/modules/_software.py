#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _software
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Install system packages, conda-forge environments and npm projects
description:
  - Installs what is missing, in that order, and upgrades no system package.
options:
  packages:
    description: Debian packages. V(a|b) is satisfied by either, and installs the first.
    type: list
    elements: str
    default: []
  formulae:
    description: Homebrew formulae, written likewise. A Mac gets these in place of O(packages).
    type: list
    elements: str
    default: []
  unwanted_units:
    description: Maps a package to its systemd unit, which stays off if this module installs the package.
    type: dict
    default: {}
  runtimes:
    description: Maps a directory name under C(/opt/keyless/runtimes) to a list of conda-forge package specifications.
    type: dict
    default: {}
  npm_projects:
    description:
      - Maps a directory under C(/opt/keyless) to its C(package.json) and C(package-lock.json), as text by name.
      - It needs the runtime named C(node).
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Install Squid
  keyless.sandbox._software:
    packages: [squid-openssl|squid]
    unwanted_units: {squid-openssl: squid.service}
"""

RETURN = r"""
installed:
  description: What was, or would be, installed.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import roots, system
from ..module_utils._base.module import execute
from ..module_utils._systems import apt, runtimes
from ..module_utils._systems.macos import homebrew


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    on_mac = system.NAME == "macos"
    formulae = homebrew.missing(options["formulae"]) if on_mac else []
    packages = [] if on_mac else apt.missing(options["packages"], apt.installed())
    due = runtimes.incomplete(runtimes.RUNTIMES, options["runtimes"])
    projects = runtimes.incomplete(roots.PROGRAMS, options["npm_projects"])
    if not module.check_mode:
        if formulae:
            homebrew.install(formulae)
        if packages:
            apt.install(packages, [unit for name, unit in options["unwanted_units"].items() if name in packages])
        for prefix, specs in due.items():
            runtimes.install_conda(prefix, specs)
        for prefix, files in projects.items():
            runtimes.install_npm(prefix, files)
    installed = [*packages, *formulae, *map(str, due), *map(str, projects)]
    diff = {"before": "", "after": "".join(f"{name}\n" for name in installed)}
    return {"changed": bool(installed), "installed": installed, "diff": diff}


def main() -> None:
    spec = {
        "packages": {"type": "list", "elements": "str", "default": []},
        "formulae": {"type": "list", "elements": "str", "default": []},
        "unwanted_units": {"type": "dict", "default": {}},
        "runtimes": {"type": "dict", "default": {}},
        "npm_projects": {"type": "dict", "default": {}},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work, alone=True)


if __name__ == "__main__":
    main()
