#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _check_inventory
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._attributes.internal
short_description: Check the declarations of all hosts in the play
description:
  - It runs on the controller, contacts no host, and fails with one message for all problems.
options:
  with_facts:
    description: Whether facts tell which system each host runs.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Check the declarations
  keyless.sandbox._check_inventory:
  run_once: true
"""

RETURN = ""
