#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _service
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Keep a program running under the host's service manager
description:
  - Uses launchd on a Mac, systemd where it runs, and otherwise a supervisord instance of the collection's own.
options:
  name:
    description: The name of the service. It begins with V(keyless-).
    type: str
    required: true
  state:
    description: Whether the service runs, or is stopped and removed.
    type: str
    choices: [started, absent]
    default: started
  command:
    description: The program and its arguments. It stays in the foreground.
    type: list
    elements: str
  user:
    description: The account that runs it.
    type: str
    default: root
  description:
    description: One line about the service.
    type: str
    default: ""
  environment:
    description: Its environment. Every local user can read it, so it holds no secret.
    type: dict
    default: {}
  watch:
    description: The service restarts if one of these files has changed since it started.
    type: list
    elements: path
    default: []
  stop_signal:
    description: The signal that stops it.
    type: str
    choices: [TERM, INT, QUIT]
    default: TERM
  after:
    description: Services that start before this one and stop after it. Only systemd can order them.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Run the database
  keyless.sandbox._service:
    name: keyless-postgres
    user: keyless-db
    command: [/usr/lib/postgresql/15/bin/postgres, -D, /var/lib/keyless/postgres]
    stop_signal: INT
"""

RETURN = r"""
log:
  description: Where the service's output can be read.
  type: str
  returned: success
"""

import re
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._systems.services import lifecycle
from ..module_utils._systems.services.spec import Service


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    if not re.fullmatch(r"keyless-[a-z0-9-]+", options["name"]):
        raise KeylessError(f"{options['name']!r} is not one of this collection's service names (keyless-...).")
    service = Service(
        name=options["name"],
        command=options["command"] or (),
        user=options["user"],
        description=options["description"],
        environment={name: str(value) for name, value in options["environment"].items()},
        watch=[Path(path) for path in options["watch"]],
        stop_signal=options["stop_signal"],
        after=options["after"],
    )
    result: dict[str, Any] = {"log": lifecycle.manager().log_hint(service)}
    if options["state"] == "absent":
        result["changed"] = lifecycle.exists(service)
        if result["changed"] and not module.check_mode:
            lifecycle.remove(service)
        return result
    observed = lifecycle.observe(service)
    result.update(changed=observed.needs_restart, diff=files.diffs(observed.outdated))
    if observed.needs_restart and not module.check_mode:
        lifecycle.restart(service)
    return result


def main() -> None:
    spec = {
        "name": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["started", "absent"], "default": "started"},
        "command": {"type": "list", "elements": "str"},
        "user": {"type": "str", "default": "root"},
        "description": {"type": "str", "default": ""},
        "environment": {"type": "dict", "default": {}},
        "watch": {"type": "list", "elements": "path", "default": []},
        "stop_signal": {"type": "str", "choices": ["TERM", "INT", "QUIT"], "default": "TERM"},
        "after": {"type": "list", "elements": "str", "default": []},
    }
    execute(
        AnsibleModule(spec, supports_check_mode=True, required_if=[("state", "started", ["command"])]), work, alone=True
    )


if __name__ == "__main__":
    main()
