#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _jails
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Set up a host's jails, their images and the keyless command
description:
  - A sandbox that is not listed is stopped, and its files stay.
options:
  state:
    description:
      - With V(closed), it only stops the jails from which the declaration takes something away.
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
  template:
    description: The files of the images' Bastille template, as text by name.
    type: dict
    default: {}
  discard:
    description: With O(state=absent), delete every jail and image too.
    type: bool
    default: false
  settings:
    description: The role's checked variables.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Remove what the role made
  keyless.sandbox._jails:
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

from ..module_utils._backends.jail import bootstrap, converge
from ..module_utils._base.changes import Run
from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute


def work(module: AnsibleModule) -> dict[str, Any]:
    options, run = module.params, Run(module.check_mode, module.warn)
    # They would fill the output of every verbose run.
    library, template = options.pop("library"), options.pop("template")
    with host_lock(dry_run=module.check_mode):
        if options["state"] == "absent":
            converge.remove(options["discard"], run)
        elif options["state"] == "closed":
            converge.close(options["sandboxes"], options["secrets"], run)
        elif bootstrap.is_done_or_due("set up the sandboxes", run):
            converge.converge(options["sandboxes"], options["secrets"], options["settings"], library, template, run)
    return run.result()


def main() -> None:
    spec = {
        "state": {"type": "str", "choices": ["present", "closed", "absent"], "default": "present"},
        "sandboxes": {"type": "list", "elements": "dict", "default": []},
        "secrets": {"type": "dict", "default": {}, "no_log": True},
        "settings": {"type": "dict", "default": {}},
        "library": {"type": "dict", "default": {}},
        "template": {"type": "dict", "default": {}},
        "discard": {"type": "bool", "default": False},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
