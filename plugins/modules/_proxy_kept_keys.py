#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy_kept_keys
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._attributes.internal
short_description: Fail unless the host has the provider keys that are to be kept
description:
  - It changes nothing, and returns no key.
options:
  models:
    description: The checked models that have C(keep_key) and no C(api_key).
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
- name: Check that the host has the key
  keyless.sandbox._proxy_kept_keys:
    models: [{name: claude-sonnet, provider: anthropic, api_base: "", keep_key: true}]
"""

RETURN = r""""""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.module import execute
from ..module_utils._proxy import kept_keys


def work(module: AnsibleModule) -> dict[str, Any]:
    kept_keys.filled_in(module.params["models"])
    return {"changed": False}


def main() -> None:
    spec = {"models": {"type": "list", "elements": "dict", "required": True}}
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
