#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _reset
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Take a host's sandboxes back to a snapshot
description:
  - It does what C(keyless reset) does. A sandbox in which nothing has changed is left running.
options:
  names:
    description:
      - The sandboxes. A name that this host does not have is passed over, since another host may have it.
      - If left out, all that can be reset, apart from those that C(keyless stop) has kept for inspection.
      - A copy is reset only if it is named, since it holds the work of a task or of a user's directory.
    type: list
    elements: str
  snapshot:
    description: The snapshot to go back to.
    type: str
    default: baseline
  refresh:
    description: Take a new copy of each workspace's source.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Reset one sandbox
  keyless.sandbox._reset:
    names: [alpha]
"""

RETURN = r"""
losses:
  description: One line for each sandbox, with what was or would be lost.
  type: list
  elements: str
  returned: success
"""

from collections import Counter
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backends.choice import for_this_host
from ..module_utils._base.module import execute
from ..module_utils._gate import brake, register
from ..module_utils._sandbox import going_back, resets
from ..module_utils._sandbox.backend import Backend
from ..module_utils._sandbox.review import history


def chosen(backend: Backend, names: list[str] | None, refresh: bool) -> list[str]:
    every = backend.settings.every()
    if names is not None:
        return [each.name for each in every if each.name in map(str.strip, names)]
    able = (each.name for each in every if each.sandbox.has_clone or (backend.lives_on and not refresh))
    return [name for name in able if not (brake.is_on(name) or register.has(name)) and history.labels(backend, name)]


def summary(name: str, lost: history.Losses) -> str:
    counts = [f"changes in its {part}: {count}" for part, count in Counter(one.part for one in lost.changes).items()]
    snapshots = [f"the snapshot {label}" for label in lost.newer_snapshots]
    return " ".join([f"{name}: {', '.join(counts + snapshots) or 'nothing'}.", *lost.notes])


def reset(module: AnsibleModule) -> dict[str, Any]:
    backend, refresh = for_this_host(), module.params["refresh"]
    listed = module.params["names"] or backend.settings.names()
    interrupted = [
        name for name in backend.settings.names() if name in map(str.strip, listed) and resets.unfinished(name)
    ]
    for name in () if module.check_mode else interrupted:
        resets.finish(backend, name, module.warn)
    names = chosen(backend, module.params["names"], refresh)
    # For all of them first, so that a snapshot that one lacks stops the run before anything is lost.
    losses = {name: history.losses(backend, name, module.params["snapshot"], refresh) for name in names}
    due = [name for name, lost in losses.items() if refresh or lost.changes or lost.newer_snapshots or lost.is_partial]
    for name in () if module.check_mode else due:
        going_back.reset(backend, name, losses[name].snapshot, refresh, module.warn)
    lines = [summary(name, lost) for name, lost in losses.items()]
    if module.params["names"] is None and (copies := register.names()):
        lines.append(f"These copies are reset only if they are named: {', '.join(copies)}.")
    return {
        "changed": bool(due or interrupted),
        "losses": lines,
        "diff": {"before": "".join(f"{one}\n" for one in due), "after": ""},
    }


def main() -> None:
    spec = {
        "names": {"type": "list", "elements": "str"},
        "snapshot": {"type": "str", "default": "baseline"},
        "refresh": {"type": "bool", "default": False},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), reset)


if __name__ == "__main__":
    main()
