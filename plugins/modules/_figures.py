#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _figures
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._attributes.internal
short_description: Gather a host's figures for the report
description:
  - They are those of C(keyless status --prometheus), with the course of each budget's spend.
  - To measure the disk of a sandbox with C(limits.disk), it mounts the image, in check mode too.
options: {}
"""

EXAMPLES = r"""
- name: Gather the figures
  keyless.sandbox._figures:
  register: _figures
"""

RETURN = r"""
figures:
  description: JSON in plain ASCII, so that no text of a sandbox's can steer a terminal. It holds the tasks' prompts.
  type: str
  returned: success
"""

import json
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import records
from ..module_utils._base.module import execute
from ..module_utils._cli.verbs import status


def work(module: AnsibleModule) -> dict[str, Any]:
    return {"changed": False, "figures": json.dumps(records.to_json(status.gathered(with_history=True)))}


def main() -> None:
    execute(AnsibleModule({}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
