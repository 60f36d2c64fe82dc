#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Install, configure and run LiteLLM with its database, or remove them
description:
  - Its action fills in the options, from the C(keyless_proxy_*) variables and the role's files.
  - It warns of each model that is retired, or soon will be.
options:
  settings:
    description: The checked variables, without their secrets.
    type: dict
    required: true
  secrets:
    description: The providers' keys, and the URLs of the database and of Redis.
    type: dict
    required: true
  sources:
    description: The text of the role's files, by name.
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Run the proxy
  keyless.sandbox._proxy:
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

from ..module_utils._base.changes import Run
from ..module_utils._base.module import execute
from ..module_utils._proxy import converge
from ..module_utils._proxy.settings import Settings


def work(module: AnsibleModule) -> dict[str, Any]:
    run = Run(module.check_mode, module.warn)
    settings = Settings.from_options(module.params["settings"], module.params["secrets"])
    if settings.state == "present":
        converge.install(run, settings, module.params["sources"])
    else:
        converge.remove(run, settings.discard_database)
    return run.result()


def main() -> None:
    spec = {
        "settings": {"type": "dict", "required": True},
        "secrets": {"type": "dict", "required": True, "no_log": True},
        "sources": {"type": "dict", "required": True},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
