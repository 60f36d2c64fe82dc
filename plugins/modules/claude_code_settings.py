#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: claude_code_settings
author: The keyless.sandbox maintainers (@keyless)
version_added: 0.1.0
extends_documentation_fragment:
  - keyless.sandbox._attributes
short_description: Turn on Claude Code's own sandbox, failing closed
description:
  - Sets up the sandbox in Claude Code's user or managed settings, on macOS or Linux. Claude Code then refuses to start
    without its sandbox, runs no command outside it, and refuses an unlisted host without asking.
  - Other settings in the file are kept. The module notes what it added in a hidden file beside the settings, and takes
    back what is no longer listed.
  - A path names a file or a whole tree. It is absolute or begins with C(~/), which means the home of whoever runs
    Claude Code. It is never a pattern.
notes:
  - Claude Code's sandbox holds shell commands only. Hooks and MCP servers run outside it.
  - Claude Code drops a user's whole settings file, the sandbox included, if any setting in it has an invalid value.
    Managed settings hold regardless.
  - A file that does not parse is reported and left alone. A diff shows only the keys that the module handles.
options:
  scope:
    description:
      - V(user) edits C(~/.claude/settings.json).
      - V(managed) writes C(managed-settings.d/90-keyless.json) in Claude Code's system directory, which needs root. It
        also makes Claude Code ignore the hosts, readable paths and unsandboxed commands that users and projects add.
    type: str
    choices: [user, managed]
    default: user
  user:
    description:
      - Whose settings O(scope=user) edits, with that account's rights.
      - The default is the account that runs the module or, when root gives O(dest), the owner of the directory.
    type: str
  dest:
    description: The settings file, if it is not in the usual place, as with C(CLAUDE_CONFIG_DIR).
    type: path
  state:
    description: V(absent) takes back what the module added, and restores the values that it replaced.
    type: str
    choices: [present, absent]
    default: present
  hosts:
    description: What commands can reach, as V(example.org), V(*.example.org) or an address, with an optional C(:PORT).
    type: list
    elements: str
  deny_hosts:
    description: Hosts that are refused even if O(hosts) covers them.
    type: list
    elements: str
  deny_read:
    description: What neither commands nor Claude Code's file tools can read or write. All else is readable.
    type: list
    elements: str
  allow_read:
    description: Parts of O(deny_read) that commands can read after all. The file tools still cannot.
    type: list
    elements: str
  allow_write:
    description: What commands can write, besides the working directory.
    type: list
    elements: str
  deny_write:
    description: What neither commands nor the file tools can write.
    type: list
    elements: str
  deny_env:
    description: The names of environment variables that commands do not get.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Confine one user's Claude Code
  keyless.sandbox.claude_code_settings:
    user: me
    hosts: [docs.python.org, "*.example.org"]
    deny_read: [~/.ssh, ~/.aws]
    allow_write: [~/.cache/pip]

- name: Confine every user's Claude Code
  become: true
  keyless.sandbox.claude_code_settings:
    scope: managed
    hosts: [docs.python.org]
    deny_read: [~/.ssh]
    deny_env: [GH_TOKEN]
"""

RETURN = r"""
file:
  description: The settings file.
  type: str
  returned: success
"""

import os
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._systems.claude_settings import location, store, wanted


def locate(options: dict[str, Any]) -> tuple[Path, tuple[int, int]]:
    """The settings file, and the user and group that edit it."""
    dest = Path(os.path.abspath(options["dest"])) if options["dest"] else None
    own = (os.geteuid(), os.getegid())
    if options["scope"] == "managed":
        if options["user"]:
            raise KeylessError("Managed settings hold for every account. Leave out `user`, or use `scope: user`.")
        return dest or location.managed_file(), own
    if dest and not options["user"]:
        return dest, location.owner_of_directory(dest) if os.geteuid() == 0 else own
    user = location.account(options["user"])
    return dest or location.user_file(user), (user.pw_uid, user.pw_gid)


def work(module: AnsibleModule) -> dict[str, Any]:
    managed = module.params["scope"] == "managed"
    settings = wanted.NOTHING
    if module.params["state"] == "present":
        location.require_sandbox_support()
        settings = wanted.from_options(module.params, managed=managed)
    path, editor = locate(module.params)
    with location.acting_as(*editor):
        plan = store.plan(store.observe(path), settings)
        if plan.changed:
            store.check_writable(plan)
            if not module.check_mode:
                store.apply(plan, private=not managed)
    for warning in plan.warnings:
        module.warn(f"{path}: {warning}")
    return {"changed": plan.changed, "file": str(path), "diff": [plan.diff] if plan.changed else []}


def main() -> None:
    spec = {
        "scope": {"type": "str", "choices": ["user", "managed"], "default": "user"},
        "user": {"type": "str"},
        "dest": {"type": "path"},
        "state": {"type": "str", "choices": ["present", "absent"], "default": "present"},
        **{name: {"type": "list", "elements": "str"} for name in wanted.OPTIONS},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work)


if __name__ == "__main__":
    main()
