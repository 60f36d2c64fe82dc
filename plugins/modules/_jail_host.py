#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _jail_host
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.declared
  - keyless.sandbox._attributes.internal
short_description: Prepare a FreeBSD host for jails
description:
  - Sets up packages, Bastille on ZFS, the release, kernel modules, an interface, devfs rules and resource accounting.
options:
  state:
    description: With V(absent), the interface and the devfs rules are removed.
    type: str
    choices: [present, absent]
    required: true
"""

EXAMPLES = r"""
- name: Remove what the role made
  keyless.sandbox._jail_host:
    state: absent
"""

RETURN = r"""
changes:
  description: What was, or would be, done.
  type: list
  elements: str
  returned: success
reboots:
  description: Whether resource accounting awaits a reboot, and the role may do that.
  type: bool
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backends.jail import bootstrap
from ..module_utils._base.changes import Run
from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute
from ..module_utils._model.host import received


def work(module: AnsibleModule) -> dict[str, Any]:
    host, run, is_due = received(module.params), Run(module.check_mode, module.warn), False
    with host_lock(dry_run=module.check_mode):
        if module.params["state"] == "absent":
            bootstrap.remove(run)
        else:
            is_due = bootstrap.converge(host.jail_settings(), run)
    reboots = is_due and host.jail_settings().reboot
    if is_due and not reboots:
        run.warn(
            "A reboot is due, and no sandbox starts before it. Reboot the host, or set host_bootstrap_reboot to true."
        )
    return {**run.result(), "reboots": reboots}


def main() -> None:
    spec = {
        "declaration": {"type": "dict", "required": True},
        "state": {"type": "str", "choices": ["present", "absent"], "required": True},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
