#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _leftovers
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Remove what the roles shared, once none of them needs it
description:
  - Removes Node when neither the proxy nor the sandboxes remain, and then the collection's empty directories.
options: {}
"""

EXAMPLES = r"""
- name: Tidy up
  keyless.sandbox._leftovers:
"""

RETURN = r"""
kept:
  description: What remains under the collection's state directory.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files, roots
from ..module_utils._base.changes import Run
from ..module_utils._base.module import execute
from ..module_utils._systems import runtimes


def work(module: AnsibleModule) -> dict[str, Any]:
    in_use = any(path != runtimes.RUNTIMES for path in roots.PROGRAMS.glob("*"))
    names = ("services", "pf", "jails", "stopped", "resetting", "staging")
    parts = (root / name for root in (roots.CONFIG, roots.STATE) for name in names)
    shared = (*parts, roots.CONFIG, roots.STATE, roots.LOGS)
    doomed = [roots.PROGRAMS] if roots.PROGRAMS.exists() and not in_use else []
    for directory in shared:
        if directory.is_dir() and set(directory.iterdir()) <= set(doomed):
            doomed.append(directory)
    run = Run(module.check_mode, module.warn)
    run.remove(*doomed)
    if not module.check_mode and not roots.CONFIG.exists():
        # Only locks are left in it, and a removal that finds nothing to do makes those too.
        files.remove(roots.RUN)
    return {**run.result(), "kept": sorted(str(path) for path in roots.STATE.glob("*") if path not in doomed)}


def main() -> None:
    execute(AnsibleModule({}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
