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

    PARTS = r"""
options:
  state:
    description:
      - V(closed) only takes from sandboxes or jails what the declaration no longer gives.
      - V(updated) changes a gate that is there already, and keeps its certificate, so it needs nothing of the proxy.
      - V(queried) reads the gate's keys and changes nothing. Its result holds them, so the task needs C(no_log).
      - V(confirmed) keeps the firewall's default-deny rules that a run with V(present) has put on trial.
    type: str
    choices: [present, absent, closed, updated, queried, confirmed]
    required: true
  declaration:
    description: What the host declares, checked, without its secrets. The action fills it in.
    type: dict
    required: true
  secrets:
    description: The proxy's or the sandboxes' secrets. The action fills it in.
    type: dict
    default: {}
  sources:
    description: The proxy's files or the source of the keyless command, as text by file name. The action fills it in.
    type: dict
    default: {}
  discard:
    description: When sandboxes or jails are removed, delete every home and clone too.
    type: bool
    default: false
  certificate:
    description: For the gate, the certificate as PEM that vouches for the proxy. Empty for the system's trust store.
    type: str
    default: ""
  predicted:
    description: With V(queried), the sandboxes whose keys a dry run has not replaced.
    type: list
    elements: str
    default: []
"""
