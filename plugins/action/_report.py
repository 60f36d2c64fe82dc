# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""It takes the hosts' answers and writes the page itself, so that no text of a sandbox's is ever part of a template."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

from ansible.plugins.action import ActionBase

from ..module_utils._base import files
from ..plugin_utils._report import page

_OPTIONS = {"path": {"type": "path", "required": True}, "registered": {"type": "str", "required": True}}


def _obstacle(path: Path) -> str:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        return "it is a directory, a link or a device. Name a plain file"
    return "" if path.parent.is_dir() else f"there is no directory {path.parent}"


class ActionModule(ActionBase):
    _requires_connection = False

    def run(self, tmp: None = None, task_vars: Any = None) -> dict[str, Any]:
        options = self.validate_argument_spec(_OPTIONS)[1]
        path, variables = Path(options["path"]).absolute(), task_vars["hostvars"]
        names = task_vars["ansible_play_hosts_all"]
        hosts = [page.read_host(name, variables[name].get(options["registered"], {})) for name in names]
        text = page.render(hosts, time.time())
        try:
            obstacle = _obstacle(path)
            if not (obstacle or self._task.check_mode):
                files.write(files.Entry(path, text, 0o600, os.geteuid(), os.getegid()))
        except OSError as error:
            obstacle = error.strerror or str(error)
        if obstacle:
            return {"changed": False, "failed": True, "msg": f"The report cannot be written to {path}: {obstacle}."}
        if missing := [host.name for host in hosts if host.figures is None]:
            self._display.warning(f"The report has no figures for {', '.join(missing)}, and says why.")
        return {"changed": True, "path": str(path)}
