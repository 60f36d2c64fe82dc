#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy_install
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Install LiteLLM and the cluster for its database
description:
  - Makes their accounts too, and starts nothing.
options:
  requirements:
    description: The Python requirements, with hashes.
    type: str
    required: true
  scripts:
    description: Maps file names to the Python scripts that run in LiteLLM's environment.
    type: dict
    required: true
  engine_files:
    description: Maps file names to the text of the npm project that holds Prisma.
    type: dict
    required: true
  cluster:
    description: Whether the role runs PostgreSQL itself.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Install LiteLLM and the cluster for its database
  keyless.sandbox._proxy_install:
    requirements: "{{ lookup('ansible.builtin.file', 'requirements.txt') }}"
    scripts: "{{ scripts }}"
    engine_files: "{{ engine_files }}"
"""

RETURN = r"""
release:
  description: The directory of this release.
  type: str
  returned: success
postgres_command:
  description: The command that runs the cluster, if there is one.
  type: list
  elements: str
  returned: success
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files
from ..module_utils._base.files import Entry
from ..module_utils._base.module import execute
from ..module_utils._proxy import cluster, layout, release
from ..module_utils._systems import accounts


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    runtime = files.read_text(layout.RUNTIME / ".keyless-receipt")
    wanted = release.named_for([runtime, options["requirements"], options["engine_files"]])
    users = [layout.PROXY, layout.POSTGRES] if options["cluster"] else [layout.PROXY]
    new_accounts = [name for name in users if accounts.find(name) is None]
    places = [files.directory(layout.CONFIG), files.directory(layout.HOME, 0o700, layout.PROXY, layout.PROXY)]
    places = files.outdated(places + (cluster.entries() if options["cluster"] else []))
    scripts = [Entry(wanted.root / name, text) for name, text in options["scripts"].items()]
    outdated = places + files.outdated(scripts)
    needs_release = not wanted.is_installed()
    needs_cluster = options["cluster"] and not cluster.is_usable()
    if not module.check_mode:
        for name in new_accounts:
            accounts.ensure(name)
        files.write_all(places)
        if needs_cluster:
            cluster.make_usable()
        if needs_release:
            release.install(wanted, options["requirements"], options["engine_files"])
        files.write_all(files.outdated(scripts))
    made = [f"account {name}" for name in new_accounts] + [str(entry.path) for entry in outdated]
    made += [str(path) for path, needed in ((wanted.root, needs_release), (cluster.DATA, needs_cluster)) if needed]
    return {
        "changed": bool(made),
        "diff": {"before": "", "after": "".join(f"{name}\n" for name in made)},
        "release": str(wanted.root),
        "postgres_command": cluster.command() if options["cluster"] else [],
    }


def main() -> None:
    spec = {
        "requirements": {"type": "str", "required": True},
        "scripts": {"type": "dict", "required": True},
        "engine_files": {"type": "dict", "required": True},
        "cluster": {"type": "bool", "default": True},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work, alone=True)


if __name__ == "__main__":
    main()
