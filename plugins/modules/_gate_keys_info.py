#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _gate_keys_info
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._attributes.internal
short_description: Describe the gate's keys for litellm_key
description:
  - The result holds the secrets, so the task needs C(no_log).
options:
  sandboxes:
    description: The checked declaration.
    type: list
    elements: dict
    required: true
  alias_prefix:
    description: What comes before a sandbox's name in its key's alias.
    type: str
    required: true
  renewed:
    description: In check mode, the sandboxes whose keys would have been replaced by now.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Read the keys
  keyless.sandbox._gate_keys_info:
    sandboxes: []
    alias_prefix: default/laptop/
  no_log: true
"""

RETURN = r"""
aggregate:
  description: The value for the option of that name of M(keyless.sandbox.litellm_key).
  type: list
  elements: dict
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._gate import store
from ..module_utils._systems.litellm.keys import DEFAULT_ROUTES


def describe(sandbox: dict[str, Any], alias: str, key: str | None) -> dict[str, Any]:
    if key is None:
        raise KeylessError(f"The key file for {alias} has just been lost. Run again.")
    return {
        "alias": alias,
        "key": key,
        "state": "present" if sandbox["state"] == "present" else "blocked",
        "models": sandbox["models"],
        "model_aliases": {own: name for name, own in sandbox["own_names"].items()},
        "max_budget": sandbox["budget"]["usd"],
        "budget_duration": sandbox["budget"]["per"],
        "rpm_limit": sandbox["rpm"],
        # For `keyless status`. The gate does not forward it.
        "allowed_routes": [*DEFAULT_ROUTES, "/key/info"],
        "metadata": {"keyless_allow": sandbox["provider_features"]},
    }


def work(module: AnsibleModule) -> dict[str, Any]:
    aggregate = []
    for sandbox in module.params["sandboxes"]:
        if sandbox["state"] != "absent":
            name, alias = sandbox["name"], module.params["alias_prefix"] + sandbox["name"]
            predicted = module.check_mode and name in module.params["renewed"]
            aggregate.append(describe(sandbox, alias, store.new_secret() if predicted else store.load_key(name, alias)))
    return {"changed": False, "aggregate": aggregate}


def main() -> None:
    spec = {
        "sandboxes": {"type": "list", "elements": "dict", "required": True},
        "alias_prefix": {"type": "str", "required": True},
        "renewed": {"type": "list", "elements": "str", "default": []},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
