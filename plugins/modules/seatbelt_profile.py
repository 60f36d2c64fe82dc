#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: seatbelt_profile
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes
short_description: Write a deny-by-default profile for macOS's sandbox-exec
description:
  - Writes a Seatbelt profile that grants what programs need to start, and beyond that only what the options list.
  - A path names a file or a whole tree. It is absolute or begins with C(~/), and is never a pattern. A deny wins over
    every allow.
  - On a Mac, symbolic links are resolved, and a changed profile is tried with C(sandbox-exec) before it replaces the
    old one, in check mode too. On other systems the profile is only rendered, for review.
notes:
  - These profiles have not yet been run on a Mac. They are tested against a model of Seatbelt's rules.
  - The profile belongs to the account that runs the module and has mode 0644. A file that the module did not write
    is never replaced or removed.
options:
  dest:
    description: The profile's path. The sandbox cannot write to it.
    type: path
  state:
    description: Whether the profile exists.
    type: str
    choices: [present, absent]
    default: present
  <<: &lists
    read:
      description: What the sandbox can read. It can also list each directory above these paths.
      type: list
      elements: str
    write:
      description:
        - What the sandbox can read and write. These paths cannot be made, moved or removed from inside.
        - Git's hooks and configuration stay read-only in them, as do the shell, editor and agent settings at their top.
      type: list
      elements: str
    scratch:
      description:
        - Like O(write), but git's files and the settings are writable too.
        - It suits trees from which nothing runs outside the sandbox, such as its own home and C(TMPDIR).
      type: list
      elements: str
    deny_read:
      description: What the sandbox can neither read, write nor run.
      type: list
      elements: str
    deny_write:
      description: What the sandbox cannot write, move or remove.
      type: list
      elements: str
    connect:
      description:
        - TCP ports on this Mac to which the sandbox can connect, as V(4000) or V(localhost:4000).
        - Seatbelt cannot name another host. Reach those through the gate.
      type: list
      elements: raw
    listen:
      description:
        - TCP ports on which the sandbox can listen. To connect to its own server it needs the port in O(connect) too.
        - Seatbelt does not stop a server on such a port from accepting peers on the local network.
      type: list
      elements: raw
    unix_sockets:
      description: Private directories, within O(write) or O(scratch), in which the sandbox can use Unix sockets.
      type: list
      elements: str
    mach_services:
      description: Further Mach services that the sandbox can look up. What a service does for it is not confined.
      type: list
      elements: str
    allow:
      description:
        - Opens routes that are otherwise closed.
        - V(dns) opens the resolver, and V(tls_trust) the certificate service that Go programs use. Both can carry data
          out.
        - V(keychain) opens the Keychain's services, and lifts the protection of its files.
        - V(hard_links) allows hard links to writable files.
        - V(xcrun_cache) lets C(/usr/bin/git) write its cache, which programs outside the sandbox also trust.
      type: list
      elements: str
      choices: [dns, hard_links, keychain, tls_trust, xcrun_cache]
    unprotect:
      description: Built-in protections to lift, by name, such as V(.git), V(.vscode) or V(.npmrc). It grants nothing.
      type: list
      elements: str
  home:
    description:
      - The directory that C(~) means. Its secrets and start-up files are protected, like those of homes in C(/Users).
      - The default is the home of the account that runs the module. For root there is no default.
    type: str
  aggregate:
    description:
      - Several profiles, in place of O(dest). The other options hold for all of them.
      - A list in an entry is added to the list of the same name outside O(aggregate).
    type: list
    elements: dict
    suboptions:
      dest:
        description: The profile's path.
        type: path
        required: true
      state:
        description: Replaces O(state).
        type: str
        choices: [present, absent]
      home:
        description: Replaces O(home).
        type: str
      <<: *lists
  purge:
    description: Remove the C(.sb) files in O(directory) that this module wrote and that are not listed.
    type: bool
    default: false
  directory:
    description: Where O(purge) looks.
    type: path
"""

EXAMPLES = r"""
- name: Confine an agent to one project and its gate
  keyless.sandbox.seatbelt_profile:
    dest: /Users/me/sandboxes/site.sb
    home: /Users/me
    write: [~/site]
    scratch: [~/sandboxes/site]
    deny_read: [~/site/.env]
    connect: [4000]

- name: Keep exactly these profiles
  keyless.sandbox.seatbelt_profile:
    read: [/Users/Shared/docs]
    aggregate:
      - {dest: /etc/sandboxes/alpha.sb, write: [/Users/me/alpha], connect: [4001]}
      - {dest: /etc/sandboxes/beta.sb, write: [/Users/me/beta], connect: [4002, 3000], listen: [3000]}
    purge: true
    directory: /etc/sandboxes
"""

RETURN = r"""
profile:
  description: The text of the profile.
  type: str
  returned: when O(dest) is given and O(state=present)
written:
  description: The profiles that were made or changed.
  type: list
  elements: str
  returned: success
removed:
  description: The profiles that were removed.
  type: list
  elements: str
  returned: success
compiled:
  description: Whether this run tried the written profiles with C(sandbox-exec).
  type: bool
  returned: success
"""

import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files
from ..module_utils._base.errors import KeylessError, prefixed
from ..module_utils._base.module import execute
from ..module_utils._systems.seatbelt import baseline, host, install
from ..module_utils._systems.seatbelt.policy import LIST_OPTIONS, Policy, parse


def wanted_profiles(options: dict[str, Any]) -> dict[Path, Policy | None]:
    # Under `become`, root's home is seldom the one that was meant, and a deny on the wrong one fails open.
    own_home = str(Path.home()) if os.geteuid() else None
    wanted: dict[Path, Policy | None] = {}
    for item in [{"dest": options["dest"]}] if options["aggregate"] is None else options["aggregate"]:
        if not item["dest"]:
            raise KeylessError("dest is empty. Give the profile's path.")
        dest = Path(os.path.abspath(item["dest"]))
        if dest in wanted:
            raise KeylessError(f"{dest} is listed twice.")
        wanted[dest] = None
        if (item.get("state") or options["state"]) == "present":
            lists = {name: (options[name] or []) + (item.get(name) or []) for name in LIST_OPTIONS}
            home = item.get("home") or options["home"] or own_home
            with prefixed(f"{dest}:"):
                wanted[dest] = parse({**lists, "home": home}, f"keyless:{dest.stem}")
    return wanted


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    if options["purge"] and not options["directory"]:
        raise KeylessError("purge needs `directory`.")
    plan = install.prepare(wanted_profiles(options), Path(options["directory"]) if options["purge"] else None)
    result = {
        "changed": bool(plan.write or plan.remove),
        "diff": files.diffs([*plan.write, *(files.Entry(path, "") for path in plan.remove)]),
        "written": [str(entry.path) for entry in plan.write],
        "removed": [str(path) for path in plan.remove],
        "compiled": bool(plan.write) and host.has_seatbelt(),
    }
    for path, profile in plan.profiles.items():
        for warning in profile.warnings:
            module.warn(f"{path}: {warning}")
        if options["aggregate"] is None:
            result["profile"] = profile.text
    if not module.check_mode:
        install.apply(plan)
    return result


def main() -> None:
    # Paths are not of type `path`, which would expand a `$NAME` in them.
    shared: dict[str, Any] = {name: {"type": "list", "elements": "str"} for name in LIST_OPTIONS}
    shared.update(
        connect={"type": "list", "elements": "raw"},
        listen={"type": "list", "elements": "raw"},
        allow={"type": "list", "elements": "str", "choices": list(baseline.FEATURES)},
        home={"type": "str"},
    )
    state = {"type": "str", "choices": ["present", "absent"]}
    item = {**shared, "dest": {"type": "path", "required": True}, "state": state}
    spec = {
        **shared,
        "dest": {"type": "path"},
        "state": {**state, "default": "present"},
        "aggregate": {"type": "list", "elements": "dict", "options": item},
        "purge": {"type": "bool", "default": False},
        "directory": {"type": "path"},
    }
    either = [("dest", "aggregate")]
    execute(AnsibleModule(spec, supports_check_mode=True, required_one_of=either, mutually_exclusive=either), work)


if __name__ == "__main__":
    main()
