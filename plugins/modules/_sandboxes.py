#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _sandboxes
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.declared
  - keyless.sandbox._attributes.internal
  - keyless.sandbox._attributes.sandboxes
short_description: Set up a workstation's sandboxes and the keyless command
description:
  - A sandbox that is not listed is stopped, and its files stay.
options:
  state:
    description:
      - With V(closed), it only takes away what the declaration no longer gives.
      - With V(absent), all sandboxes are stopped and the programs are removed.
    type: str
    choices: [present, closed, absent]
    required: true
"""

EXAMPLES = r"""
- name: Remove what the role made
  keyless.sandbox._sandboxes:
    state: absent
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

from ..module_utils._backends.for_workstation import for_workstation
from ..module_utils._base.changes import Run
from ..module_utils._base.module import execute
from ..module_utils._model.host import received
from ..module_utils._sandbox import lifecycle


def work(module: AnsibleModule) -> dict[str, Any]:
    options, run = module.params, Run(module.check_mode, module.warn)
    # The library would fill the output of every verbose run.
    host, library = received(options), options.pop("library")
    lifecycle.Lifecycle(for_workstation(), host, run).bring_to(options["state"], options["discard"], library)
    return run.result()


def main() -> None:
    spec = {
        "declaration": {"type": "dict", "required": True},
        "state": {"type": "str", "choices": ["present", "closed", "absent"], "required": True},
    }
    execute(AnsibleModule({**spec, **lifecycle.OPTIONS}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
