#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy_ready
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Wait until the proxy serves, then delete older releases
description:
  - Ready means that the database is connected and the guard is loaded. Check mode does not wait.
  - It warns of each model that is retired, or soon will be.
options:
  release:
    description: The directory that M(keyless.sandbox._proxy_install) returned.
    type: path
    required: true
  listen:
    description: The IP address that the proxy listens on.
    type: str
    required: true
  port:
    description: Its port.
    type: int
    required: true
  tls:
    description: Whether it speaks TLS.
    type: bool
    required: true
"""

EXAMPLES = r"""
- name: Wait until the proxy serves, then delete older releases
  keyless.sandbox._proxy_ready:
    release: /opt/keyless/proxy/releases/0123456789ab
    listen: 127.0.0.1
    port: 4000
    tls: false
"""

RETURN = r"""
unpriced_models:
  description: The paid models with no known price. Empty in check mode.
  type: list
  elements: str
  returned: success
"""

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.module import execute
from ..module_utils._proxy import health, release
from ..module_utils._systems.litellm import retirement


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    older = release.others(release.Release(Path(options["release"])))
    unpriced = []
    if not module.check_mode:
        endpoint = health.Endpoint(options["listen"], options["port"], options["tls"])
        unpriced = health.wait_until_ready(endpoint)["unpriced_models"]
        for _name, warning in retirement.warnings(endpoint.get_as_master(retirement.ROUTE)):
            module.warn(warning)
        for path in older:
            release.remove(path)
    diff = {"before": "".join(f"{path}\n" for path in older), "after": ""}
    return {"changed": bool(older), "unpriced_models": unpriced, "diff": diff}


def main() -> None:
    spec = {
        "release": {"type": "path", "required": True},
        "listen": {"type": "str", "required": True},
        "port": {"type": "int", "required": True},
        "tls": {"type": "bool", "required": True},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
