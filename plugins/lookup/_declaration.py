# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: _declaration
author: The keyless.sandbox maintainers (@keyless)
short_description: Check the sandbox declaration, and prepare it for the roles
description:
  - It runs on the controller and contacts no host.
notes:
  - This lookup is internal to the collection's roles. It can change in any release.
options:
  _terms:
    description:
      - V(host) gives what the roles need for the present host.
      - V(library) gives the source of the keyless command.
    required: true
    type: list
    elements: str
"""

EXAMPLES = r"""
_declared: "{{ lookup('keyless.sandbox._declaration', 'host') }}"
"""

RETURN = r"""
_raw:
  description: What the term asks for.
  type: raw
"""

from typing import Any

from ansible.plugins.lookup import LookupBase

from ..plugin_utils._declaration import inventory, role_input
from ..plugin_utils._declaration.variables import HostVariables
from ..plugin_utils._library import library_sources


class LookupModule(LookupBase):
    def run(self, terms: list[str], variables: Any = None, **options: Any) -> list[Any]:
        if terms == ["library"]:
            return [library_sources()]
        me = variables["inventory_hostname"]
        # The present host has the play's and the roles' variables too, which `hostvars` lacks.
        variables_of = HostVariables(variables["hostvars"], self._templar.template, {me: variables})
        result = role_input.for_host(me, variables["groups"], variables_of)
        return [{**result, "problems": inventory.report({me: result["problems"], **variables_of.unreadable()})}]
