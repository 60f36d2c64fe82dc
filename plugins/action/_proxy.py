# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Checks the role's variables once, and hands them to the module with the role's files."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._proxy.layout import ENGINE_FILES, PLUGINS, SCRIPTS
from ..plugin_utils._declaration.variables import Variables
from ..plugin_utils._proxy_settings import read_proxy

_FILES = Path(__file__).resolve().parents[2] / "roles/keyless_proxy/files"
_SOURCES = {"engine": ENGINE_FILES, "litellm": ("requirements.txt", *SCRIPTS, *PLUGINS)}


class ActionModule(ActionBase):
    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        variables = Variables(task_vars, self._templar.template)
        settings = read_proxy(variables)
        if problems := variables.problems or settings.problems:
            return {"changed": False, "failed": True, "msg": "\n".join(problems)}
        sources = {name: (_FILES / part / name).read_text("utf-8") for part in _SOURCES for name in _SOURCES[part]}
        try:
            options = {**settings.to_options(), "sources": sources}
            return dict(self._execute_module("keyless.sandbox._proxy", options, task_vars=task_vars))
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
