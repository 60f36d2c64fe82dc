#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _jail_engines
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Install the engines of keyless eval on a FreeBSD host
description:
  - Installs what is missing, and upgrades no package.
options:
  state:
    description: With V(absent), the npm projects are removed. Packages stay.
    type: str
    choices: [present, absent]
    default: present
  packages:
    description: Packages, each of which gives a program of its own name.
    type: list
    elements: str
    default: []
  npm_projects:
    description: Maps a directory under C(/opt/keyless/tools) to its C(package.json) and C(package-lock.json).
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Install Deno
  keyless.sandbox._jail_engines:
    packages: [deno]
"""

RETURN = r"""
changes:
  description: What was, or would be, done.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.changes import Run
from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute
from ..module_utils._eval import freebsd_install


def work(module: AnsibleModule) -> dict[str, Any]:
    run = Run(module.check_mode, module.warn)
    with host_lock(dry_run=module.check_mode):
        if module.params["state"] == "absent":
            freebsd_install.remove(run)
        else:
            freebsd_install.converge(module.params["packages"], module.params["npm_projects"], run)
    return run.result()


def main() -> None:
    spec = {
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        "packages": {"type": "list", "elements": "str", "default": []},
        "npm_projects": {"type": "dict", "default": {}},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
