#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _proxy_config
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._attributes.internal
short_description: Write LiteLLM's configuration, secrets and certificate
description:
  - The master key and the certificate are generated on the host, once.
options:
  release:
    description: The directory that M(keyless.sandbox._proxy_install) returned.
    type: path
    required: true
  listen:
    description: The IP address that the proxy listens on.
    type: str
    required: true
  port:
    description: Its port.
    type: int
    required: true
  tls:
    description: Whether it speaks TLS.
    type: bool
    required: true
  address:
    description: The name or address that gates dial.
    type: str
    required: true
  database_url:
    description: The user's own database. If empty, the role's cluster is used.
    type: str
  redis_url:
    description: The Redis that several instances share.
    type: str
  plugins:
    description: Maps file names to the Python modules that LiteLLM loads from beside its configuration.
    type: dict
    required: true
  models:
    description: The models, already checked.
    type: list
    elements: dict
    required: true
    suboptions:
      name:
        description: The name that sandboxes use.
        type: str
        required: true
      provider:
        description: The kind of provider.
        type: str
        required: true
      model:
        description: The provider's name for it.
        type: str
        required: true
      api_key:
        description: The provider's key.
        type: str
      keep_key:
        description: Whether an empty O(models[].api_key) means the key that the host has.
        type: bool
        default: false
      api_base:
        description: The provider's URL.
        type: str
      price:
        description: C(input) and C(output), in USD per million tokens.
        type: dict
      free:
        description: Whether calls cost nothing.
        type: bool
        default: false
"""

EXAMPLES = r"""
- name: Write LiteLLM's configuration, secrets and certificate
  keyless.sandbox._proxy_config:
    release: /opt/keyless/proxy/releases/0123456789ab
    listen: 127.0.0.1
    port: 4000
    tls: false
    address: 127.0.0.1
    plugins: "{{ plugins }}"
    models: [{name: echo, provider: echo, model: echo, free: true}]
"""

RETURN = r""""""

import re
import secrets
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._base import files
from ..module_utils._base.errors import KeylessError
from ..module_utils._base.files import Entry
from ..module_utils._base.module import execute
from ..module_utils._proxy import certificate, cluster, config, health, kept_keys, layout
from ..module_utils._proxy.release import Release
from ..module_utils._systems.services import lifecycle
from ..module_utils._systems.services.spec import Service


def stored_or_new_key(path: Path) -> str:
    key = (files.read_text(path) or "").strip() or f"sk-{secrets.token_hex(32)}"
    if not re.fullmatch("sk-[!-~]{29,}", key):
        raise KeylessError(
            f"{path} must hold one key of 32 characters or more that begins with sk-. Restore or delete it."
        )
    return key


def wanted_files(options: dict[str, Any]) -> list[Entry]:
    master_key, salt_key = stored_or_new_key(layout.MASTER_KEY), stored_or_new_key(layout.SALT_KEY)
    engine = str(Release(Path(options["release"])).engine)
    database_url = options["database_url"] or cluster.URL
    redis_url = options["redis_url"] or ""
    models = kept_keys.filled_in(options["models"])
    environment = config.environment(models, master_key, salt_key, database_url, engine, redis_url)
    return [
        Entry(layout.MASTER_KEY, master_key + "\n", 0o600, secret=True),
        Entry(layout.SALT_KEY, salt_key + "\n", 0o600, secret=True),
        Entry(layout.ENVIRONMENT, environment, 0o640, group=layout.PROXY, secret=True),
        Entry(layout.LITELLM_CONFIG, config.litellm_config(models, bool(redis_url)), 0o640, group=layout.PROXY),
        *(Entry(layout.CONFIG / name, text) for name, text in options["plugins"].items()),
    ]


def require_port(listen: str, port: int) -> None:
    """Before anything is replaced. A running proxy may hold the port itself, so then only the address is tried."""
    service = Service(layout.PROXY)
    holds_port = f" --port={port}" in (files.read_text(service.script) or "") and lifecycle.manager().pid(service)
    health.require_free(listen, 0 if holds_port else port)


def work(module: AnsibleModule) -> dict[str, Any]:
    options = module.params
    require_port(options["listen"], options["port"])
    names = certificate.subject_names(options["listen"], options["address"])
    tls_files = certificate.existing(names) if options["tls"] else []
    outdated = files.outdated([*wanted_files(options), *(tls_files or [])])
    unwanted = [path for path in certificate.FILES if path.exists() and not options["tls"]]
    notes = [f"{entry.path} is written (secret)" for entry in outdated if entry.secret]
    notes += [f"{path} is removed" for path in unwanted]
    notes += [f"{layout.CERTIFICATE} is made for {', '.join(names)}"] if tls_files is None else []
    diff = [*files.diffs(outdated), {"before": "", "after": "".join(f"{note}\n" for note in notes)}]
    if not module.check_mode:
        files.write_all([*outdated, *(certificate.generate(names) if tls_files is None else [])])
        for path in unwanted:
            path.unlink()
    return {"changed": bool(outdated or notes), "diff": diff}


def main() -> None:
    model = {
        "name": {"type": "str", "required": True},
        "provider": {"type": "str", "required": True},
        "model": {"type": "str", "required": True},
        "api_key": {"type": "str", "no_log": True},
        "keep_key": {"type": "bool", "default": False},
        "api_base": {"type": "str"},
        "price": {"type": "dict"},
        "free": {"type": "bool", "default": False},
    }
    spec = {
        "release": {"type": "path", "required": True},
        "listen": {"type": "str", "required": True},
        "port": {"type": "int", "required": True},
        "tls": {"type": "bool", "required": True},
        "address": {"type": "str", "required": True},
        "database_url": {"type": "str", "no_log": True},
        "redis_url": {"type": "str", "no_log": True},
        "plugins": {"type": "dict", "required": True},
        "models": {"type": "list", "elements": "dict", "required": True, "options": model},
    }
    execute(AnsibleModule(spec, supports_check_mode=True), work, alone=True)


if __name__ == "__main__":
    main()
