#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _jail_firewall
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.declared
  - keyless.sandbox._attributes.internal
short_description: Give each sandbox an address and a pf anchor
description:
  - A running jail whose anchor is to go, or whose link changes, is stopped first.
options:
  state:
    description: V(confirmed) keeps the host's default-deny rules that a run with V(present) has put on trial.
    type: str
    choices: [present, confirmed, absent]
    required: true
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
trial_seconds:
  description: If default-deny rules were loaded, the time after which they revert unless they are confirmed. Else 0.
  type: int
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backends.jail import bootstrap, firewall, guard, lockout
from ..module_utils._base import files
from ..module_utils._base.changes import Run
from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute
from ..module_utils._model.host import received


def work(module: AnsibleModule) -> dict[str, Any]:
    host, state, run = received(module.params), module.params["state"], Run(module.check_mode, module.warn)
    on_trial = False
    with host_lock(dry_run=module.check_mode), files.locked(guard.LOCK, unless=module.check_mode):
        if state == "absent":
            firewall.remove(run)
        elif state == "present":
            host.jail_settings()
            bootstrap.require(run)
            on_trial = firewall.converge(host, run)
        elif run.does("keep the host's default-deny rules"):
            lockout.confirm(firewall.deny_text(host.jail_settings()))
    return {**run.result(), "trial_seconds": host.jail_settings().revert_seconds if on_trial else 0}


def main() -> None:
    spec = {
        "declaration": {"type": "dict", "required": True},
        "state": {"type": "str", "choices": ["present", "confirmed", "absent"], "required": True},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
