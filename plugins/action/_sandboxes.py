# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks the host's declaration, and hands it to a module. meta/runtime.yml names the other modules that it serves."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._model.host import as_options
from ..plugin_utils._declaration import inventory

_MODULE_UTILS = Path(__file__).resolve().parents[1] / "module_utils"


def library() -> dict[str, str]:
    """The source of the `keyless` command, which is the modules' own code."""
    paths = sorted(path for pattern in ("*.py", "*.js") for path in _MODULE_UTILS.rglob(pattern))
    return {"__init__.py": "", **{str(path.relative_to(_MODULE_UTILS)): path.read_text("utf-8") for path in paths}}


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        declared, problems = inventory.for_task(task_vars, self._templar.template)
        state = self._task.args["state"]
        if problems and state != "absent":
            return {"changed": False, "failed": True, "msg": problems}
        options = as_options(replace(declared.host, sandboxes=()) if problems else declared.host)
        if not self._task.action.endswith("_sandboxes") and self._task.args.get("part") != "jails":
            del options["secrets"]
        elif state == "present":
            options["library"] = library()
        try:
            return dict(self._execute_module(module_args={**self._task.args, **options}, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
