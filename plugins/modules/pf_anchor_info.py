#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pf_anchor_info
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._freebsd
short_description: Read pf anchors, and whether they are in force
description:
  - Reports what the kernel holds, whether that is what was stored, and whether packets reach it.
options:
  name:
    description: The path of one anchor, which need not exist. By default, all that exist are read.
    type: str
seealso:
  - module: keyless.sandbox.pf_anchor
"""

EXAMPLES = r"""
- name: Fail unless the anchor is in force
  keyless.sandbox.pf_anchor_info:
    name: jails/alpha
  register: pf
  failed_when: not pf.anchors['jails/alpha'].in_force
"""

RETURN = r"""
enabled:
  description: Whether pf is enabled.
  type: bool
  returned: success
skipped_interfaces:
  description: The interfaces and groups that C(set skip) covers.
  type: list
  elements: str
  returned: success
anchors:
  description:
    - Each anchor, by name.
    - It is C(in_force) if it is C(stored) and C(reached), and has not C(drifted). Otherwise C(problems) says why.
    - C(bypasses) are earlier rules that let some packets go by without it.
  type: dict
  returned: success
  sample:
    jails/alpha:
      exists: true
      stored: true
      owner: builds
      drifted: false
      reached: true
      in_force: true
      problems: []
      bypasses: []
      rules: [block return in log quick on e0a_alpha all]
      tables: {mirrors: [192.0.2.10]}
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute
from ..module_utils._systems.pf import kernel, spec, status, store


def work(module: AnsibleModule) -> dict[str, Any]:
    name = module.params["name"]
    if name is not None:
        spec.check_name(name)
    with host_lock(dry_run=True):
        firewall = kernel.read()
        names = [name] if name else sorted({*firewall.anchors, *store.names()})
        described = {each: status.describe(each, firewall) for each in names}
    return {
        "changed": False,
        "enabled": firewall.enabled,
        "skipped_interfaces": sorted(firewall.skipped),
        "anchors": {each: anchor for each, anchor in described.items() if name or anchor["exists"]},
    }


def main() -> None:
    execute(AnsibleModule({"name": {"type": "str"}}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
