#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _workstation
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Set up a workstation's sandboxes and the keyless command
description:
  - A sandbox that is not listed is stopped, and its files stay.
options:
  state:
    description:
      - With V(closed), it only stops the sandboxes from which the declaration takes something away.
      - With V(absent), all sandboxes are stopped and the programs are removed.
    type: str
    choices: [present, closed, absent]
    default: present
  sandboxes:
    description: The checked declaration, without secrets.
    type: list
    elements: dict
    default: []
  secrets:
    description: Each sandbox's secrets, by its name.
    type: dict
    default: {}
  library:
    description: The source of the keyless command, as text by file name.
    type: dict
    default: {}
  discard:
    description: With O(state=absent), delete every home and clone too.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Stop all sandboxes and remove the programs
  keyless.sandbox._workstation:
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

from ..module_utils._backends.workstation import converge, store
from ..module_utils._base import files
from ..module_utils._base.changes import Run
from ..module_utils._base.module import execute


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    # It would fill the output of every verbose run.
    library = options.pop("library")
    run = Run(module.check_mode, module.warn)
    with files.locked(store.LOCK, unless=module.check_mode):
        if options["state"] == "absent":
            converge.remove(options["discard"], run)
        elif options["state"] == "closed":
            converge.close(options["sandboxes"], options["secrets"], run)
        else:
            converge.converge(options["sandboxes"], options["secrets"], library, run)
    return run.result()


def main() -> None:
    spec = {
        "state": {"type": "str", "choices": ["present", "closed", "absent"], "default": "present"},
        "sandboxes": {"type": "list", "elements": "dict", "default": []},
        "secrets": {"type": "dict", "default": {}, "no_log": True},
        "library": {"type": "dict", "default": {}},
        "discard": {"type": "bool", "default": False},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
