#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: zfs_snapshot
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._freebsd
  - keyless.sandbox._freebsd.aggregate
short_description: Take, hold, prune, clone, roll back to and destroy ZFS snapshots
description:
  - Newer snapshots and clones are destroyed only with O(destroy_newer) and O(destroy_clones), and held ones never.
  - A query that fails, or a pool that is not imported, is an error and never taken for absence.
options:
  dataset:
    description: The file system or volume.
    type: str
  name:
    description: The name of the snapshot, without C(@).
    type: str
  state:
    description:
      - V(present) never replaces a snapshot that exists.
      - V(rolled_back) reports no change if the snapshot is the newest and no file differs from it.
    type: str
    choices: [present, absent, rolled_back]
    default: present
  recursive:
    description:
      - Include all descendants. The missing snapshots are taken at one instant.
      - A rollback needs the snapshot on every one of them.
    type: bool
    default: false
  hold:
    description: Place or release the hold O(hold_tag). By default holds stay as they are.
    type: bool
  hold_tag:
    description: The name of that hold.
    type: str
    default: keyless
  keep:
    description:
      - Of the snapshots that begin with O(keep_prefix), destroy all but this many of the newest.
      - O(name), and any that is held or cloned, stays as well.
    type: int
  keep_prefix:
    description: Which snapshots O(keep) counts. It must be given, and an empty string means all.
    type: str
  clone:
    description: A dataset to create as a clone of the snapshot. Its parent must exist.
    type: str
  clone_properties:
    description: The properties that the clone is created with. Booleans become V(on) and V(off).
    type: dict
    default: {}
  destroy_newer:
    description: Let a rollback destroy newer snapshots and bookmarks.
    type: bool
    default: false
  destroy_clones:
    description: Destroy the clones of any snapshot that O(state) destroys. A busy clone keeps its own snapshots.
    type: bool
    default: false
  live:
    description: Let a rollback change the root of a running jail.
    type: bool
    default: false
seealso:
  - module: keyless.sandbox.zfs_snapshot_info
"""

EXAMPLES = r"""
- name: Take a checkpoint, and keep the newest five
  keyless.sandbox.zfs_snapshot:
    dataset: zroot/work
    name: task-42
    keep: 5
    keep_prefix: task-

- name: Go back to an earlier one
  keyless.sandbox.zfs_snapshot:
    dataset: zroot/work
    name: task-41
    state: rolled_back
    destroy_newer: true
"""

RETURN = r"""
actions:
  description: What was done, in order, as arguments of zfs(8).
  type: list
  elements: str
  returned: success
  sample: [snapshot zroot/work@task-42, destroy zroot/work@task-37]
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.aggregate_options import expand
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._systems.bastille.kernel import running_by_path
from ..module_utils._systems.zfs import snapshots
from ..module_utils._systems.zfs.plan import Snapshot

SNAPSHOT: dict[str, Any] = {
    "dataset": {"type": "str"},
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["present", "absent", "rolled_back"], "default": "present"},
    "recursive": {"type": "bool", "default": False},
    "hold": {"type": "bool"},
    "hold_tag": {"type": "str", "default": "keyless"},
    "keep": {"type": "int"},
    "keep_prefix": {"type": "str"},
    "clone": {"type": "str"},
    "clone_properties": {"type": "dict", "default": {}},
    "destroy_newer": {"type": "bool", "default": False},
    "destroy_clones": {"type": "bool", "default": False},
    "live": {"type": "bool", "default": False},
}


def parse(item: dict[str, Any]) -> Snapshot:
    if item["dataset"] is None or item["name"] is None:
        raise KeylessError("Every snapshot needs a dataset and a name.")
    properties = {
        name: ("on" if value else "off") if isinstance(value, bool) else str(value)
        for name, value in item["clone_properties"].items()
    }
    return Snapshot(**{**item, "clone_properties": properties})


def work(module: AnsibleModule) -> dict[str, Any]:
    wanted = [parse(item) for item in expand(module.params, SNAPSHOT)]
    outcome = snapshots.converge(wanted, dry_run=module.check_mode, jails=running_by_path)
    compared = sorted(outcome.before.modified)
    return {
        "changed": bool(outcome.steps),
        "actions": [" ".join(step) for step in outcome.steps],
        "diff": {
            "before": snapshots.summary(outcome.before, compared),
            "after": snapshots.summary(outcome.after, compared),
        },
    }


def main() -> None:
    arguments = {**SNAPSHOT, "aggregate": {"type": "list", "elements": "dict"}}
    execute(AnsibleModule(arguments, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
