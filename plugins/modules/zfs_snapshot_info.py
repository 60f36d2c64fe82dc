#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: zfs_snapshot_info
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._freebsd
short_description: List ZFS snapshots, and the files that changed since one
description:
  - A query that fails, or a pool that is not imported, is an error and never taken for absence.
options:
  dataset:
    description: The file system or volume.
    type: str
    required: true
  recursive:
    description: List the snapshots of its descendants too.
    type: bool
    default: false
  changes_since:
    description: The name of a snapshot of O(dataset), to list the files that have changed since.
    type: str
  changes_in:
    description: Compare that snapshot with this clone, or this later C(DATASET@SNAPSHOT), and not with O(dataset).
    type: str
  max_changes:
    description: The most entries that RV(changes) holds.
    type: int
    default: 10000
seealso:
  - module: keyless.sandbox.zfs_snapshot
"""

EXAMPLES = r"""
- name: See what a task changed
  keyless.sandbox.zfs_snapshot_info:
    dataset: zroot/work
    changes_since: task-42
  register: work
"""

RETURN = r"""
exists:
  description: Whether the dataset exists.
  type: bool
  returned: success
snapshots:
  description: The snapshots, by dataset and then oldest first. C(created) is Unix time, and C(used) is in bytes.
  type: list
  elements: dict
  returned: success
  sample: [{dataset: zroot/work, name: task-42, created: 1798170163, used: 0, holds: [keyless], clones: []}]
changes:
  description:
    - The files that were V(added), V(removed), V(modified) or V(renamed), by path.
    - Paths are decoded. Backslashes and the bytes of unprintable characters are written as C(\\xNN).
  type: list
  elements: dict
  returned: when O(changes_since) is given
  sample: [{change: renamed, type: file, path: /work/old, new_path: /work/new name}]
change_count:
  description: How many changes there are, those beyond O(max_changes) included.
  type: int
  returned: when O(changes_since) is given
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._systems.zfs import changes, datasets, snapshots
from ..module_utils._systems.zfs.plan import Observed


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    dataset = datasets.check_dataset_name(options["dataset"])
    if options["max_changes"] < 0:
        raise KeylessError("max_changes must be 0 or more.")
    if options["changes_in"] is not None:
        datasets.check_dataset_name(options["changes_in"].partition("@")[0])
    found = datasets.read([dataset], recursive=options["recursive"])
    result: dict[str, Any] = {
        "changed": False,
        "exists": dataset in found,
        "snapshots": snapshots.describe(Observed(found, datasets.read_holds(found.values()))),
    }
    if options["changes_since"] is not None:
        snapshot = f"{dataset}@{options['changes_since']}"
        if snapshot not in found:
            raise KeylessError(f"There is no snapshot {snapshot}.")
        listed = sorted(changes.since(snapshot, options["changes_in"]), key=lambda each: each.path)
        result["changes"] = [changes.describe(each) for each in listed[: options["max_changes"]]]
        result["change_count"] = len(listed)
    return result


def main() -> None:
    arguments = {
        "dataset": {"type": "str", "required": True},
        "recursive": {"type": "bool", "default": False},
        "changes_since": {"type": "str"},
        "changes_in": {"type": "str"},
        "max_changes": {"type": "int", "default": 10000},
    }
    execute(AnsibleModule(arguments, supports_check_mode=True, required_by={"changes_in": "changes_since"}), work)


if __name__ == "__main__":
    main()
