#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy_remove
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Remove the proxy
description:
  - Removes its services, programs, configuration, logs and accounts. A database that the user gave is never touched.
options:
  discard_database:
    description: Whether the role's own cluster goes too.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Remove the proxy
  keyless.sandbox._proxy_remove:
    discard_database: false
"""

RETURN = r"""
removed:
  description: What was, or would be, removed.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files
from ..module_utils._base.module import execute
from ..module_utils._proxy import cluster, layout
from ..module_utils._systems import accounts
from ..module_utils._systems.services import lifecycle
from ..module_utils._systems.services.spec import Service


def work(module: AnsibleModule) -> dict[str, Any]:
    # The proxy goes first, so that it can write its last spend.
    names = (layout.PROXY, layout.POSTGRES, layout.OLLAMA)
    services = [Service(name) for name in names if lifecycle.exists(Service(name))]
    users = [name for name in names if accounts.find(name)]
    paths = [layout.PROGRAMS, layout.RUNTIME, layout.CONFIG, layout.HOME, layout.OLLAMA_HOME]
    paths += [layout.CLUSTER, layout.SALT_KEY] if module.params["discard_database"] else []
    paths = [path for path in paths if path.exists()]
    if not module.check_mode:
        for service in services:
            lifecycle.remove(service)
        for path in paths:
            files.remove(path)
        if users and layout.CLUSTER.exists():
            cluster.hand_to_root()
        for name in users:
            accounts.remove(name)
    removed = [*(f"service {service.name}" for service in services), *map(str, paths)]
    removed += [f"account {name}" for name in users]
    diff = {"before": "".join(f"{name}\n" for name in removed), "after": ""}
    return {"changed": bool(removed), "removed": removed, "diff": diff}


def main() -> None:
    spec = {"discard_database": {"type": "bool", "default": False}}
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
