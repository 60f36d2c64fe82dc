#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy_ollama
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Run Ollama on a Mac, and download its models
description:
  - A model that is present is neither updated nor removed.
options:
  enabled:
    description: If false, the collection's Ollama is stopped, and its models stay.
    type: bool
    required: true
  models:
    description: Ollama's names for the models.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Run Ollama
  keyless.sandbox._proxy_ollama:
    enabled: true
    models: [mistral]
"""

RETURN = r"""
pulled:
  description: The models that were, or would be, downloaded. While Ollama is stopped, check mode names them all.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files, system
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._proxy import layout, ollama
from ..module_utils._systems import accounts
from ..module_utils._systems.services import lifecycle
from ..module_utils._systems.services.spec import Service


def stop(check_mode: bool) -> dict[str, Any]:
    exists = lifecycle.exists(Service(layout.OLLAMA))
    if exists and not check_mode:
        lifecycle.remove(Service(layout.OLLAMA))
    return {"changed": exists, "pulled": []}


def work(module: AnsibleModule) -> dict[str, Any]:
    if not module.params["enabled"]:
        return stop(module.check_mode)
    if system.NAME != "macos":
        raise KeylessError(
            "keyless_proxy_ollama installs Ollama on macOS only. Remove it, and install Ollama yourself."
        )
    observed = lifecycle.observe(ollama.service())
    home = files.outdated([files.directory(layout.OLLAMA_HOME, 0o700, layout.OLLAMA, layout.OLLAMA)])
    if observed.pid is None:
        ollama.require_free_port()
    if not module.check_mode:
        accounts.ensure(layout.OLLAMA)
        files.write_all(home)
        if observed.needs_restart:
            lifecycle.restart(ollama.service())
        ollama.wait_until_ready()
    models = module.params["models"]
    pulled = models if module.check_mode and observed.pid is None else ollama.missing(models)
    if not module.check_mode:
        for model in pulled:
            ollama.pull(model)
    diff = [*files.diffs(observed.outdated), {"before": "", "after": "".join(f"model {name}\n" for name in pulled)}]
    return {"changed": bool(home or observed.needs_restart or pulled), "pulled": pulled, "diff": diff}


def main() -> None:
    spec = {"enabled": {"type": "bool", "required": True}, "models": {"type": "list", "elements": "str", "default": []}}
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
