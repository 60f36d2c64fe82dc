#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _gate
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.declared
  - keyless.sandbox._attributes.internal
short_description: Run the gate for a host's sandboxes
description:
  - Installs Squid, generates each sandbox's key, checks and loads the configuration, and ends revoked connections.
options:
  state:
    description:
      - Whether the gate runs, or is removed with its keys and logs.
      - V(updated) changes a gate that is there already, and keeps its certificate, so it needs nothing of the proxy.
      - V(queried) changes nothing. Its result holds the keys, so the task needs C(no_log).
    type: str
    choices: [present, updated, queried, absent]
    required: true
  certificate:
    description: The certificate, as PEM, that vouches for the proxy. Empty for the system's trust store.
    type: str
    default: ""
  predicted:
    description: With V(queried), the sandboxes whose keys a dry run has not replaced.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Remove what the role made
  keyless.sandbox._gate:
    state: absent
"""

RETURN = r"""
renewed:
  description: The sandboxes that got, or would get, a new key.
  type: list
  elements: str
  returned: with present
complete_with:
  description: The certificate with which V(present) would find nothing more to do.
  type: str
  returned: with updated, unless it has left something else to V(present)
aggregate:
  description: The value for the option of that name of M(keyless.sandbox.litellm_key).
  type: list
  elements: dict
  returned: with queried
"""

from dataclasses import replace
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files
from ..module_utils._base.changes import Run
from ..module_utils._base.module import execute
from ..module_utils._gate import keys
from ..module_utils._model.host import Host, received


def work(module: AnsibleModule) -> dict[str, Any]:
    options, run = module.params, Run(module.check_mode, module.warn)
    if options["state"] == "queried":
        return {"changed": False, "aggregate": keys.aggregate(received(options), options["predicted"])}
    return {**set_up(received(options), options["state"], options["certificate"], run), **run.result()}


def set_up(host: Host, state: str, certificate: str, run: Run) -> dict[str, Any]:
    # A query need not wait for the host to compile these.
    from ..module_utils._backends.jail import addresses
    from ..module_utils._gate import converge, squid, squid_config, store
    from ..module_utils._gate.wanted import Wanted

    settings = host.gate
    if state == "updated":
        if not store.load_roster().callers:
            return {}
        certificate = files.read_text(squid_config.PROXY_CERTIFICATE) or ""
        settings = replace(settings, rotate=())
    elif state == "present" and not host.jails:
        # On a jail host, host_bootstrap has done it.
        squid.install(run)
    with files.locked(converge.LOCK, unless=run.check_mode):
        if state == "absent":
            converge.remove(run)
            return {}
        upstream = host.upstream and replace(host.upstream, certificate=certificate)
        jails = addresses.callers(host, run.check_mode) if host.jails else None
        renewed = converge.converge(Wanted(tuple(host.kept), upstream, settings, jails), run)
    # On a jail host the firewall's role comes in between, and hands out addresses.
    if state == "updated" and not host.jails and not host.gate.rotate and squid.is_installed():
        return {"complete_with": certificate}
    return {"renewed": renewed}


def main() -> None:
    spec = {
        "declaration": {"type": "dict", "required": True},
        "state": {"type": "str", "choices": ["present", "updated", "queried", "absent"], "required": True},
        "certificate": {"type": "str", "default": ""},
        "predicted": {"type": "list", "elements": "str", "default": []},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
