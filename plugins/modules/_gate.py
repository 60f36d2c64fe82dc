#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _gate
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Run the gate for a host's sandboxes
description:
  - Generates each sandbox's key, writes and checks Squid's configuration, loads it, and ends revoked connections.
options:
  state:
    description:
      - Whether the gate runs, or is removed with its keys and logs.
      - V(updated) changes a gate that is there already, and keeps its certificate, so it needs nothing of the proxy.
    type: str
    choices: [present, updated, absent]
    default: present
  sandboxes:
    description: The checked declaration.
    type: list
    elements: dict
    default: []
  upstream:
    description: The proxy's C(address), C(port), C(tls) and C(certificate_name). Empty if there is no proxy.
    type: dict
    default: {}
  certificate:
    description: The certificate, as PEM, that vouches for the proxy. Empty for the system's trust store.
    type: str
    default: ""
  settings:
    description: The checked C(gate_) variables, such as the base port.
    type: dict
    default: {}
  image_egress:
    description: Given on a jail host, where callers are known by address. What the build of an image may reach.
    type: list
    elements: list
"""

EXAMPLES = r"""
- name: Remove the gate
  keyless.sandbox._gate:
    state: absent
"""

RETURN = r"""
renewed:
  description: The sandboxes that got, or would get, a new key.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backends.jail import links
from ..module_utils._base import files
from ..module_utils._base.module import execute
from ..module_utils._gate import converge, store
from ..module_utils._gate.squid_config import PROXY_CERTIFICATE, Upstream
from ..module_utils._gate.wanted import Jails, Wanted


def jails(image_egress: list[list[Any]], check_mode: bool) -> Jails:
    plan = (links.load() or links.Plan()) if check_mode else links.require()
    addresses = {name: link.address for name, link in {**plan.links, links.BUILDER: plan.builder("any")}.items()}
    return Jails(plan.gate, addresses, {links.BUILDER: image_egress})


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    if options["state"] == "updated":
        if not store.load_roster().callers:
            return {"changed": False, "renewed": []}
        options["certificate"] = files.read_text(PROXY_CERTIFICATE) or ""
        options["settings"]["rotate"] = []
    with files.locked(converge.LOCK, unless=module.check_mode):
        if options["state"] == "absent":
            return converge.remove(module.check_mode)
        upstream = Upstream(**options["upstream"], certificate=options["certificate"]) if options["upstream"] else None
        callers = None if options["image_egress"] is None else jails(options["image_egress"], module.check_mode)
        wanted = Wanted(options["sandboxes"], upstream, **options["settings"], jails=callers)
        return converge.converge(wanted, module.check_mode, module.warn)


def main() -> None:
    spec = {
        "state": {"type": "str", "choices": ["present", "updated", "absent"], "default": "present"},
        "sandboxes": {"type": "list", "elements": "dict", "default": []},
        "upstream": {"type": "dict", "default": {}},
        "certificate": {"type": "str", "default": ""},
        "settings": {"type": "dict", "default": {}},
        "image_egress": {"type": "list", "elements": "list"},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
