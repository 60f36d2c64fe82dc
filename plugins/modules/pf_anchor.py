#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pf_anchor
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._freebsd
  - keyless.sandbox._freebsd.aggregate
short_description: Keep rules and tables loaded in a pf anchor
description:
  - The rules are parsed first and then loaded in one step. If that fails, the old ones stay.
  - Each run compares them with what the kernel holds, and mends any drift.
  - They are stored in C(/etc/keyless/pf), and the service C(keyless_pf) loads them at boot, before any jail starts.
  - It neither edits C(pf.conf) nor enables pf. It reports an anchor that packets never reach.
options:
  name:
    description: The path of the anchor, such as V(jails/alpha).
    type: str
  state:
    description: V(absent) empties the anchor and deletes its file.
    type: str
    choices: [present, absent]
    default: present
  rules:
    description:
      - All of its rules, as pf.conf(5) text. Macros of the main ruleset are not visible here.
      - Ethernet rules, anchors in braces and C(load anchor) are refused.
      - A change to a file that the text only names is not noticed.
    type: str
  tables:
    description: A list of addresses and networks for each table. A leading C(!) negates an entry.
    type: dict
    default: {}
  kill_states:
    description:
      - Addresses or networks whose connections are ended by a change, since pf lets open ones continue.
      - A change that only adds pass rules ends none. Any other ends all of theirs, the still allowed ones too.
    type: list
    elements: str
    default: []
  require_reached:
    description: Fail before any change, and do not just warn, if packets would not reach the anchor.
    type: bool
    default: false
  owner:
    description: A label for the anchors that the task creates. With it, an anchor that lacks the label is refused.
    type: str
  purge:
    description: Remove the anchors of O(owner) that O(aggregate) does not list.
    type: bool
    default: false
seealso:
  - module: keyless.sandbox.pf_anchor_info
"""

EXAMPLES = r"""
- name: Let a jail reach two mirrors and nothing else
  keyless.sandbox.pf_anchor:
    name: jails/alpha
    tables:
      mirrors: [192.0.2.10, 198.51.100.0/24]
    rules: |
      pass in quick on e0a_alpha inet proto tcp from 10.20.0.1 to <mirrors> port 443
      block return in log quick on e0a_alpha all
    kill_states: [10.20.0.1]
    require_reached: true
"""

RETURN = r"""
anchors:
  description: The outcome for each anchor, purged ones included, by name.
  type: dict
  returned: success
  contains:
    action:
      description: V(load), V(remove) or null.
      type: str
    drifted:
      description: Whether the kernel's rules differed from the stored ones.
      type: bool
    killed:
      description: The addresses whose connections were ended.
      type: list
      elements: str
    reached:
      description: Whether packets get to its rules.
      type: bool
    problems:
      description: Why they do not.
      type: list
      elements: str
    bypasses:
      description: Earlier rules that let some packets go by without the anchor.
      type: list
      elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.aggregate_options import expand
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._base.ownership import parse_owner
from ..module_utils._systems.pf import anchors
from ..module_utils._systems.pf.plan import Plan
from ..module_utils._systems.pf.spec import Anchor

ANCHOR: dict[str, Any] = {
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
    "rules": {"type": "str"},
    "tables": {"type": "dict", "default": {}},
    "kill_states": {"type": "list", "elements": "str", "default": []},
    "require_reached": {"type": "bool", "default": False},
}


def parse(item: dict[str, Any], owner: str | None) -> Anchor:
    if item["name"] is None:
        raise KeylessError("Every anchor needs a name.")
    if item["state"] == "present" and item["rules"] is None:
        raise KeylessError(f"The anchor {item['name']} needs `rules`. An empty string means none.")
    return Anchor(**{**item, "rules": item["rules"] or "", "owner": owner})


def describe(planned: Plan) -> dict[str, Any]:
    return {
        "action": planned.action,
        "drifted": planned.observed.drifted,
        "killed": list(planned.kill),
        "reached": planned.reach is not None and planned.reach.reached,
        "problems": list(planned.reach.problems if planned.reach else ()),
        "bypasses": list(planned.reach.bypasses if planned.reach else ()),
    }


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    owner = parse_owner(options["owner"])
    if options["purge"] and (owner is None or options["aggregate"] is None):
        raise KeylessError("purge needs owner and aggregate.")
    outcome = anchors.converge(
        [parse(item, owner) for item in expand(options, ANCHOR)],
        purge_owner=owner if options["purge"] else None,
        dry_run=module.check_mode,
    )
    for each in outcome.plans:
        if each.reach and each.reach.problems:
            module.warn(f"The anchor {each.wanted.name} has no effect: {'; '.join(each.reach.problems)}.")
    return {
        "changed": outcome.changed,
        "anchors": {each.wanted.name: describe(each) for each in outcome.plans},
        "diff": [
            {
                "before_header": f"anchor {each.wanted.name}",
                "after_header": f"anchor {each.wanted.name}",
                "before": each.observed.live.text(),
                "after": each.after.text(),
            }
            for each in outcome.plans
            if each.action
        ],
    }


def main() -> None:
    arguments = {
        **ANCHOR,
        "aggregate": {"type": "list", "elements": "dict"},
        "owner": {"type": "str"},
        "purge": {"type": "bool", "default": False},
    }
    either = [("name", "aggregate")]
    execute(AnsibleModule(arguments, supports_check_mode=True, required_one_of=either, mutually_exclusive=either), work)


if __name__ == "__main__":
    main()
