#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: bastille_jail_info
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._freebsd
short_description: Read the state of Bastille jails
description:
  - Takes the same few commands however many jails there are, and neither enters a jail nor reads its files.
requirements:
  - Bastille 1.0 or later
options:
  name:
    description: Only the jail of exactly this name. If there is none, RV(jails) is empty.
    type: str
  owner:
    description: Only the jails with this label.
    type: str
  usage:
    description: Also read what each running jail uses. This takes one command for each.
    type: bool
    default: false
seealso:
  - module: keyless.sandbox.bastille_jail
"""

EXAMPLES = r"""
- name: Read all jails
  keyless.sandbox.bastille_jail_info:
  register: bastille
"""

RETURN = r"""
version:
  description: Bastille's version.
  type: str
  returned: success
releases:
  description: The patch level of each bootstrapped release, by name.
  type: dict
  returned: success
jails_directory:
  description: Where the jails are.
  type: str
  returned: success
jails_dataset:
  description: The parent of the jails' datasets, or null without ZFS.
  type: str
  returned: success
accounting:
  description: Whether the kernel can enforce limits.
  type: bool
  returned: success
jails:
  description:
    - Each jail as it runs now or would start, by name. Sizes are in bytes.
    - C(limits) are those on file, and C(live_limits) those in the kernel. C(snapshots) are those of the root.
    - The network mode is V(vnet) or V(inherit) for such a jail that was set up by other means.
  type: dict
  returned: success
  sample:
    alpha:
      state: started
      jid: 7
      owner: builds
      path: /usr/local/bastille/jails/alpha/root
      release: 15.1-RELEASE
      type: thin
      clone_from: image@ready
      network: {mode: routed, address: 10.20.0.1/31, gateway: 10.20.0.0, interface: null, host_interface: e0a_alpha}
      limits: {maxproc: 100}
      live_limits: {maxproc: 100}
      dataset: zroot/bastille/jails/alpha
      quota: 5368709120
      used: 8417280
      snapshots: [baseline]
      mounts: [{src: /srv/docs, dest: /mnt/docs, mode: ro}]
      tags: []
      boot: true
      priority: 99
      restart_needed: false
      usage: {maxproc: 1, memoryuse: 2633728}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute
from ..module_utils._systems.bastille import host as hosts
from ..module_utils._systems.bastille import kernel, report, spec


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    if options["name"] is not None:
        spec.check_name(options["name"])
    with host_lock(dry_run=True):
        host = hosts.observe()
        jails = {
            name: report.describe(name, host)
            for name, jail in host.jails.items()
            if options["name"] in (None, name) and options["owner"] in (None, jail.owner)
        }
        if options["usage"]:
            for name, jail in jails.items():
                jail["usage"] = kernel.usage(name) if jail["jid"] and host.limits is not None else {}
    return {
        "changed": False,
        "version": host.config.version,
        "releases": dict(host.releases),
        "jails_directory": str(host.config.jails),
        "jails_dataset": host.config.jails_dataset,
        "accounting": host.limits is not None,
        "jails": jails,
    }


def main() -> None:
    arguments = {"name": {"type": "str"}, "owner": {"type": "str"}, "usage": {"type": "bool", "default": False}}
    execute(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
