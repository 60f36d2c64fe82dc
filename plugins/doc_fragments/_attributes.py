# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options: {}
attributes:
  check_mode:
    description: Can predict its changes without making them.
    support: full
  diff_mode:
    description: Can show what it changes, or would change.
    support: full
"""

    INFO = r"""
options: {}
attributes:
  check_mode:
    description: Can run in check mode.
    support: full
    details: It changes nothing.
  diff_mode:
    description: Can show what it changes, or would change.
    support: N/A
    details: It changes nothing.
"""

    INTERNAL = r"""
options: {}
notes:
  - This module is internal to the collection's roles. Its options can change in any release.
"""

    DECLARED = r"""
options:
  declaration:
    description: All that the host declares, checked. The action fills it in.
    type: dict
    required: true
"""

    SANDBOXES = r"""
options:
  discard:
    description: With O(state=absent), delete every home and clone too.
    type: bool
    default: false
  secrets:
    description: Each sandbox's secrets, by its name. The action fills it in.
    type: dict
    default: {}
  library:
    description: The source of the keyless command, as text by file name. The action fills it in.
    type: dict
    default: {}
"""
