"""What every module does around its own work."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from .errors import KeylessError


def execute(module: AnsibleModule, work: Callable[[AnsibleModule], dict[str, Any]]) -> None:
    """Report the result of `work`, or its failure as a plain message."""
    # Installed programs must be readable by the accounts that run them, whatever the operator's umask.
    os.umask(0o022)
    try:
        result = work(module)
    except (KeylessError, OSError) as error:
        module.fail_json(msg=str(error))
    if not module._diff:
        result.pop("diff", None)
    module.exit_json(**result)
