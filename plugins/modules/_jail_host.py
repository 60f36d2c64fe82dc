#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
from __future__ import annotations

DOCUMENTATION = r"""
module: _jail_host
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.declared
  - keyless.sandbox._attributes.internal
  - keyless.sandbox._attributes.sandboxes
short_description: Set up a FreeBSD host and its jails
description:
  - The system is packages, Bastille on ZFS, the release, kernel modules, an interface, devfs rules and accounting.
  - The firewall gives each sandbox an address and a pf anchor. A running jail that loses either is stopped first.
  - The jails are set up as M(keyless.sandbox._sandboxes) sets up a workstation's sandboxes, with the same states.
options:
  part:
    description: What to set up or remove.
    type: str
    choices: [system, firewall, jails]
    required: true
  state:
    description: V(confirmed) keeps the host's default-deny rules that a run with V(present) has put on trial.
    type: str
    choices: [present, confirmed, closed, absent]
    required: true
"""

EXAMPLES = r"""
- name: Remove what the role made
  keyless.sandbox._jail_host:
    part: firewall
    state: absent
"""

RETURN = r"""
changes:
  description: What was, or would be, done.
  type: list
  elements: str
  returned: success
reboots:
  description: Whether resource accounting awaits a reboot, and the role may do that.
  type: bool
  returned: for the system
trial_seconds:
  description: If default-deny rules were loaded, the time after which they revert unless they are confirmed. Else 0.
  type: int
  returned: for the firewall
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._backends.jail import bootstrap, firewall, guard, lockout
from ..module_utils._backends.jail.backend import Jails
from ..module_utils._base import files, system
from ..module_utils._base.changes import Run
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.locks import host_lock
from ..module_utils._base.module import execute
from ..module_utils._model.host import Host, received
from ..module_utils._sandbox import lifecycle


def set_up_system(host: Host, state: str, run: Run) -> dict[str, Any]:
    if state == "absent":
        bootstrap.remove(run)
    elif bootstrap.converge(host.jail_settings(), run):
        if host.jail_settings().reboot:
            return {"reboots": True}
        run.warn(
            "A reboot is due, and no sandbox starts before it. Reboot the host, or set host_bootstrap_reboot to true."
        )
    return {"reboots": False}


def set_up_firewall(host: Host, state: str, run: Run) -> dict[str, Any]:
    with files.locked(guard.LOCK, unless=run.check_mode):
        if state == "absent":
            firewall.remove(run)
        elif state == "present":
            settings = host.jail_settings()
            bootstrap.require(run)
            if firewall.converge(host, run):
                return {"trial_seconds": settings.revert_seconds}
        elif run.does("keep the host's default-deny rules"):
            lockout.confirm(firewall.deny_text(host.jail_settings()))
    return {"trial_seconds": 0}


def set_up_jails(host: Host, state: str, discard: bool, library: dict[str, str], run: Run) -> None:
    if state != "absent":
        host.jail_settings()
    if system.NAME != "freebsd":
        raise KeylessError("The role agent_jail is for FreeBSD. On Linux and macOS, use workstation_sandbox.")
    lifecycle.Lifecycle(Jails(), host, run).bring_to(state, discard, library)


def work(module: AnsibleModule) -> dict[str, Any]:
    options, run = module.params, Run(module.check_mode, module.warn)
    # The library would fill the output of every verbose run.
    host, part, state, library = received(options), options["part"], options["state"], options.pop("library")
    if (part, state) not in (("firewall", "confirmed"), ("jails", "closed")) and state not in ("present", "absent"):
        raise KeylessError(f"The part {part} has no state {state}.")
    if part == "jails":
        set_up_jails(host, state, options["discard"], library, run)
        return run.result()
    with host_lock(dry_run=module.check_mode):
        set_up = set_up_system if part == "system" else set_up_firewall
        return {**set_up(host, state, run), **run.result()}


def main() -> None:
    spec = {
        "declaration": {"type": "dict", "required": True},
        "part": {"type": "str", "choices": ["system", "firewall", "jails"], "required": True},
        "state": {"type": "str", "choices": ["present", "confirmed", "closed", "absent"], "required": True},
    }
    execute(AnsibleModule({**spec, **lifecycle.OPTIONS}, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
