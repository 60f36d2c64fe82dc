#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy_database
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Create LiteLLM's database and apply new migrations
description:
  - Refuses a database that holds someone else's tables.
options:
  release:
    description: The directory that M(keyless.sandbox._proxy_install) returned.
    type: path
    required: true
  database_url:
    description: The user's own database. If empty, the role's cluster is used.
    type: str
"""

EXAMPLES = r"""
- name: Create LiteLLM's database and apply new migrations
  keyless.sandbox._proxy_database:
    release: /opt/keyless/proxy/releases/0123456789ab
"""

RETURN = r"""
migrations:
  description: How many were, or would be, applied. Null if check mode cannot tell yet.
  type: int
  returned: success
"""

from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base.commands import run
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._proxy import cluster, layout, release

_NOT_YET = {"changed": True, "migrations": None}


def work(module: AnsibleModule) -> dict[str, Any]:
    installation, url = release.Release(Path(module.params["release"])), module.params["database_url"]
    script = installation.root / "migrate.py"
    if module.check_mode and not script.exists():
        return _NOT_YET
    if not url:
        if module.check_mode and not (cluster.is_usable() and cluster.is_accepting() and cluster.has_database()):
            return _NOT_YET
        cluster.wait_until_accepting()
        if not cluster.has_database():
            cluster.create_database()
    result = run(
        [str(installation.python), str(script), *(["--check"] if module.check_mode else [])],
        stdin=url or cluster.URL,
        env=release.python_environment(),
        check=False,
        **layout.as_account(layout.PROXY),
    )
    if result.returncode != 0:
        # libpq quotes the part of a URL that it cannot read.
        password = urlsplit(url or "").password or ""
        module.no_log_values.update({password, unquote(password)} - {""})
        name = "The database in keyless_proxy_database_url" if url else f"The database in {cluster.DATA}"
        raise KeylessError(f"{name} cannot be used: {result.stderr.strip()[-2000:]}")
    names = result.stdout.strip().splitlines()
    diff = {"before": "", "after": "".join(f"migration {name}\n" for name in names)}
    return {"changed": bool(names), "migrations": len(names), "diff": diff}


def main() -> None:
    spec = {"release": {"type": "path", "required": True}, "database_url": {"type": "str", "no_log": True}}
    execute(AnsibleModule(spec, supports_check_mode=True), work, alone=True)


if __name__ == "__main__":
    main()
