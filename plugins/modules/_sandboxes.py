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
short_description: Set up a host's sandboxes and the keyless command, on any back end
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
  jails:
    description: Whether the role is the one for jails.
    type: bool
    default: false
  discard:
    description: With O(state=absent), delete every home and clone too.
    type: bool
    default: false
  secrets:
    description: Each sandbox's secrets, by its name. The action fills it in.
    type: dict
    default: {}
  library:
    description: The source of the keyless command, as text by file name. The action fills it in.
    type: dict
    default: {}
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

from ..module_utils._backends.choice import for_this_host
from ..module_utils._base.changes import Run
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._model.host import received
from ..module_utils._sandbox.lifecycle import Lifecycle


def work(module: AnsibleModule) -> dict[str, Any]:
    options, run, backend = module.params, Run(module.check_mode, module.warn), for_this_host()
    # The library would fill the output of every verbose run.
    host, library = received(options), options.pop("library")
    if options["jails"] and options["state"] != "absent":
        host.jail_settings()
    if options["jails"] != backend.lives_on:
        raise KeylessError("The role agent_jail is for FreeBSD, and workstation_sandbox is for Linux and macOS.")
    lifecycle = Lifecycle(backend, host, run)
    if options["state"] == "absent":
        lifecycle.remove(options["discard"])
    elif options["state"] == "closed":
        lifecycle.close()
    else:
        lifecycle.converge(library)
    return run.result()


def main() -> None:
    spec = {
        "declaration": {"type": "dict", "required": True},
        "state": {"type": "str", "choices": ["present", "closed", "absent"], "required": True},
        "jails": {"type": "bool", "default": False},
        "discard": {"type": "bool", "default": False},
        "secrets": {"type": "dict", "default": {}, "no_log": True},
        "library": {"type": "dict", "default": {}},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
