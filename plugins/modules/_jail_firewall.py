#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _jail_firewall
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Give each sandbox an address and a pf anchor
description:
  - A running jail whose anchor is to go, or whose link changes, is stopped first.
options:
  state:
    description: V(confirmed) keeps the host's default-deny rules that a run with V(present) has put on trial.
    type: str
    choices: [present, confirmed, absent]
    default: present
  sandboxes:
    description: The checked declaration, without secrets.
    type: list
    elements: dict
    default: []
  settings:
    description: The role's checked variables.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Remove what the role made
  keyless.sandbox._jail_firewall:
    state: absent
"""

RETURN = r"""
changes:
  description: What was, or would be, done.
  type: list
  elements: str
  returned: success
on_trial:
  description: Whether default-deny rules were loaded that revert unless they are confirmed.
  type: bool
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backends.jail import bootstrap, firewall, guard, lockout
from ..module_utils._base import files
from ..module_utils._base.changes import Run
from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute


def work(module: AnsibleModule) -> dict[str, Any]:
    options, run, on_trial = module.params, Run(module.check_mode, module.warn), False
    with host_lock(dry_run=module.check_mode), files.locked(guard.LOCK, unless=module.check_mode):
        if options["state"] == "absent":
            firewall.remove(run)
        elif options["state"] == "confirmed":
            if run.does("keep the host's default-deny rules"):
                lockout.confirm(firewall.deny_text(options["settings"]))
        elif bootstrap.is_done_or_due("set up the firewall", run):
            on_trial = firewall.converge(options["sandboxes"], options["settings"], run)
    return {**run.result(), "on_trial": on_trial}


def main() -> None:
    spec = {
        "state": {"type": "str", "choices": ["present", "confirmed", "absent"], "default": "present"},
        "sandboxes": {"type": "list", "elements": "dict", "default": []},
        "settings": {"type": "dict", "default": {}},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
