#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _report
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Write one HTML page about all hosts in the play
description:
  - It runs on the controller, and contacts no host. Only the page's owner can read it.
attributes:
  diff_mode:
    support: none
options:
  path:
    description: The file on the controller. A relative path begins at the current directory.
    type: path
    required: true
  registered:
    description: The name of the variable in which each host has registered the result of M(keyless.sandbox._figures).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Write the page
  keyless.sandbox._report:
    path: keyless-report.html
    registered: _figures
  run_once: true
"""

RETURN = r"""
path:
  description: The page's absolute path.
  type: str
  returned: success
"""
