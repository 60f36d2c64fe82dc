#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: bastille_jail
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._freebsd
  - keyless.sandbox._freebsd.aggregate
short_description: Create, change, start, stop and destroy Bastille jails
description:
  - Works with FreeBSD's base tools, on the exact name only. The result is an ordinary Bastille jail.
  - An existing jail is changed in place, and a setting that is left out stays as it is.
  - A running jail takes changes to O(network), O(mounts), O(parameters) and O(run_rc) at its next start.
    Until then RV(restart_needed) is true.
  - The host follows no link in a jail's tree, and runs none of its files.
requirements:
  - Bastille 1.0 or later, with a bootstrapped release
options:
  name:
    description: The name of the jail. V(all) is refused.
    type: str
  state:
    description:
      - V(absent) deletes the jail with its snapshots. If that fails, the snapshots stay. Mount sources are never
        deleted, unless they lie in the jail's own directory.
      - The jails in Bastille's C(depend) setting are neither started nor stopped.
    type: str
    choices: [started, stopped, restarted, absent]
    default: started
  release:
    description: The bootstrapped release to create the jail from, such as V(15.1-RELEASE).
    type: str
  type:
    description: A thin jail mounts its release read-only, and a thick one has a copy. A new jail is thin by default.
    type: str
    choices: [thin, thick]
  clone_from:
    description: Create the jail as a ZFS clone of a snapshot of another jail's root, written C(JAIL@SNAPSHOT).
    type: str
  recreate:
    description:
      - Destroy the jail with all its data and create it anew, if it differs in O(release), O(type) or O(clone_from).
      - Without this, such a difference is only reported.
    type: bool
    default: false
  force:
    description: Let O(state=absent) destroy a jail that is running.
    type: bool
    default: false
  allow_restart:
    description: Restart a running jail if a change needs it.
    type: bool
    default: false
  network:
    description: The jail's IPv4 network. A new jail has none by default.
    type: dict
    suboptions:
      mode:
        description:
          - V(loopback) shares the host's stack, with an alias on an interface.
          - V(routed) is a VNET on a link of its own to the host, and V(bridged) a VNET on a bridge.
            The host's end of either is in the interface group C(keyless).
        type: str
        choices: [none, loopback, routed, bridged]
        required: true
      address:
        description: The jail's address. V(bridged) needs a prefix length, and V(routed) assumes C(/31).
        type: str
      gateway:
        description: The default router. For V(routed) it is the host's end, by default the other half of the C(/31).
        type: str
      interface:
        description: For V(bridged), the bridge. For V(loopback), the interface, by default that of C(bastille.conf).
        type: str
  run_rc:
    description: Whether the jail runs C(/etc/rc), as a new one does by default. Without it, it starts with no process.
    type: bool
  parameters:
    description:
      - Further jail(8) parameters, which override other lines of C(jail.conf).
      - Hooks such as C(exec.poststart) are added to those that exist.
      - The jail does not start if its C(devfs_ruleset) is undefined.
    type: dict
  start_checks:
    description:
      - Commands, each a list of arguments, that the host runs before every start. If one fails, there is no start.
      - They also run at boot and under C(bastille start).
    type: list
    elements: list
  limits:
    description:
      - All of the jail's rctl(8) limits, such as C(maxproc), C(memoryuse) and C(openfiles). Sizes may be written V(2G).
      - They hold from the first process to the last, however the jail is started. They need C(kern.racct.enable=1).
    type: dict
  quota:
    description:
      - The ZFS quota for the jail's root, its snapshots and any dataset beside the root, or V(none).
      - 8 MiB of it are reserved for the host's own files about the jail.
    type: str
  mounts:
    description: All of the jail's nullfs mounts, apart from a thin jail's release.
    type: list
    elements: dict
    suboptions:
      src:
        description: A directory or file on the host. The jail does not start if this path passes through a link.
        type: str
        required: true
      dest:
        description: Where the jail sees it. It is created, unless it lies in another mount.
        type: str
        required: true
      mode:
        description: Read-only or writable.
        type: str
        choices: [ro, rw]
        default: ro
  tags:
    description: All of the jail's Bastille tags.
    type: list
    elements: str
  boot:
    description: Whether Bastille's service starts the jail at boot, as it does a new one by default.
    type: bool
  priority:
    description: Its place in the boot order, lowest first. A new jail has 99 by default.
    type: int
  packages:
    description:
      - Packages to install with the jail's own pkg. None is ever removed.
      - A stopped jail is started while packages or templates are due, and stopped again.
    type: list
    elements: str
  templates:
    description:
      - Bastillefile templates. Each is applied again only if its commands, arguments or files change.
      - C(ARG), C(ARG+), C(CMD), C(PKG), C(SYSRC), C(SERVICE), C(CP), C(COPY), C(OVERLAY), C(RENDER), C(LINE_IN_FILE),
        C(INCLUDE) and C(RESTART) act inside the jail. Copied files belong to root.
      - C(TAGS), C(LIMITS), C(CONFIG set) and nullfs C(MOUNT) add to this module's options, which win.
        Any other instruction is refused before the first change.
    type: list
    elements: dict
    suboptions:
      src:
        description: A directory on the host, absolute or below Bastille's template directory.
        type: str
        required: true
      args:
        description: Values for its C(ARG) lines. They show in the process list, so they hold no secret.
        type: dict
  provision_environment:
    description: Variables for pkg and for template commands, such as E(HTTP_PROXY). They hold no secret.
    type: dict
  provision_timeout:
    description: How many seconds each of those commands may take.
    type: int
    default: 3600
  owner:
    description: A label for the jails that the task creates. With it, a jail that lacks the label is refused.
    type: str
  purge:
    description: Bring the jails of O(owner) that O(aggregate) does not list to O(purge_state).
    type: bool
    default: false
  purge_state:
    description: V(stopped) also turns O(boot) off, and keeps all files. V(absent) destroys, running or not.
    type: str
    choices: [stopped, absent]
    default: stopped
seealso:
  - module: keyless.sandbox.bastille_jail_info
"""

EXAMPLES = r"""
- name: Clone two jails from a snapshot of a prepared one, and stop the others of this owner
  keyless.sandbox.bastille_jail:
    owner: builds
    purge: true
    clone_from: image@ready
    run_rc: false
    limits: {maxproc: 100, memoryuse: 2G}
    quota: 5G
    aggregate:
      - name: alpha
        network: {mode: routed, address: 10.20.0.1}
        mounts: [{src: /srv/docs, dest: /mnt/docs}]
      - name: beta
        network: {mode: routed, address: 10.20.0.3}
"""

RETURN = r"""
restart_needed:
  description: Whether any of the jails runs with settings that a restart would change.
  type: bool
  returned: success
jails:
  description: The outcome for each jail, purged ones included, by name.
  type: dict
  returned: success
  contains:
    actions:
      description: What was done, in order.
      type: list
      elements: str
      sample: [create, start, provision]
    restart_needed:
      description: Whether it runs with settings that a restart would change.
      type: bool
    recreate_needed:
      description: The differences that only O(recreate) would mend.
      type: list
      elements: str
    host_interface:
      description: The host's end of the link, if O(network) is routed or bridged.
      type: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.aggregate_options import expand
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._base.ownership import parse_owner
from ..module_utils._systems.bastille import jails, report, spec

NETWORK = {
    "mode": {"type": "str", "choices": ["none", "loopback", "routed", "bridged"], "required": True},
    "address": {"type": "str"},
    "gateway": {"type": "str"},
    "interface": {"type": "str"},
}
MOUNT = {
    "src": {"type": "str", "required": True},
    "dest": {"type": "str", "required": True},
    "mode": {"type": "str", "choices": ["ro", "rw"], "default": "ro"},
}
TEMPLATE = {"src": {"type": "str", "required": True}, "args": {"type": "dict"}}
JAIL: dict[str, Any] = {
    "name": {"type": "str"},
    "state": {"type": "str", "choices": ["started", "stopped", "restarted", "absent"], "default": "started"},
    "release": {"type": "str"},
    "type": {"type": "str", "choices": ["thin", "thick"]},
    "clone_from": {"type": "str"},
    "recreate": {"type": "bool", "default": False},
    "force": {"type": "bool", "default": False},
    "allow_restart": {"type": "bool", "default": False},
    "network": {"type": "dict", "options": NETWORK},
    "run_rc": {"type": "bool"},
    "parameters": {"type": "dict"},
    "start_checks": {"type": "list", "elements": "list"},
    "limits": {"type": "dict"},
    "quota": {"type": "str"},
    "mounts": {"type": "list", "elements": "dict", "options": MOUNT},
    "tags": {"type": "list", "elements": "str"},
    "boot": {"type": "bool"},
    "priority": {"type": "int"},
    "packages": {"type": "list", "elements": "str"},
    "templates": {"type": "list", "elements": "dict", "options": TEMPLATE},
    "provision_environment": {"type": "dict"},
    "provision_timeout": {"type": "int", "default": 3600},
}


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    owner = parse_owner(options["owner"])
    if options["purge"] and (owner is None or options["aggregate"] is None):
        raise KeylessError("purge needs owner and aggregate.")
    outcome = jails.converge(
        [spec.parse({**item, "owner": owner}) for item in expand(options, JAIL)],
        purge_owner=owner if options["purge"] else None,
        purge_state=options["purge_state"],
        dry_run=module.check_mode,
    )
    for each in outcome.plans:
        if each.restart_needed:
            module.warn(f"The jail {each.wanted.name} needs a restart to take on its declared settings.")
        if each.recreate_needed:
            module.warn(f"The jail {each.wanted.name} was kept, although its {' and '.join(each.recreate_needed)}.")
    return {
        "changed": outcome.changed,
        "restart_needed": any(each.restart_needed for each in outcome.plans),
        "jails": {each.wanted.name: report.result(each) for each in outcome.plans},
        "diff": [diff for each in outcome.plans for diff in report.diffs(each, outcome.before)],
    }


def main() -> None:
    arguments = {
        **JAIL,
        "aggregate": {"type": "list", "elements": "dict"},
        "owner": {"type": "str"},
        "purge": {"type": "bool", "default": False},
        "purge_state": {"type": "str", "choices": ["stopped", "absent"], "default": "stopped"},
    }
    either = [("name", "aggregate")]
    execute(AnsibleModule(arguments, supports_check_mode=True, required_one_of=either, mutually_exclusive=either), work)


if __name__ == "__main__":
    main()
