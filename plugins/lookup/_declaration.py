# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: _declaration
author: The keyless.sandbox maintainers (@keyless)
short_description: What the roles' own tasks need of the present host's declaration
description:
  - It runs on the controller and contacts no host.
notes:
  - This lookup is internal to the collection's roles. It can change in any release.
"""

EXAMPLES = r"""
_declared: "{{ lookup('keyless.sandbox._declaration') }}"
"""

RETURN = r"""
_raw:
  description: How to reach the proxy, and the options for claude_code_settings.
  type: dict
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..module_utils._base.records import pick
from ..plugin_utils._declaration import inventory


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[Any]:
        declared = inventory.for_task(variables, self._templar.template)[0]
        proxy = (
            pick(declared.proxy, "upstream", "key_host", "key_url", "managed", "own_names") if declared.proxy else {}
        )
        return [{"proxy": proxy, "alias_prefix": declared.host.gate.alias_prefix, "claude_code": declared.claude_code}]
