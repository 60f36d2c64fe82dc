#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: litellm_key_info
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes.info
  - keyless.sandbox._litellm
short_description: Read the settings and spend of LiteLLM virtual keys
description:
  - Lists the proxy's keys, or some of them. LiteLLM does not store secrets, so none is returned.
options:
  alias:
    description: Only the key with exactly this alias.
    type: str
  prefix:
    description: Only keys whose alias begins with this.
    type: str
seealso:
  - module: keyless.sandbox.litellm_key
"""

EXAMPLES = r"""
- name: Read the team's keys
  keyless.sandbox.litellm_key_info:
    url: http://127.0.0.1:4000
    master_key_file: /etc/keyless/proxy/master.key
    prefix: team/
  register: team

- name: Show what each has spent
  ansible.builtin.debug:
    msg: "{{ team.virtual_keys | items2dict(key_name='alias', value_name='spend') }}"
"""

RETURN = r"""
guard:
  description: Whether the proxy runs this collection's request hook.
  type: bool
  returned: success
virtual_keys:
  description: The keys, sorted by alias. A limit of V(null) means no limit.
  type: list
  elements: dict
  returned: success
  contains:
    alias: {description: The key's name., type: str}
    key_hash: {description: The SHA-256 of the secret. It names the key in LiteLLM's logs and cannot log in., type: str}
    state: {description: V(present) or V(blocked)., type: str}
    managed: {description: Whether the key bears the mark of M(keyless.sandbox.litellm_key)., type: bool}
    models: {description: Empty means none; V(all-proxy-models) means all., type: list, elements: str}
    model_aliases: {description: Further names that this key has for models., type: dict}
    allowed_routes: {description: Empty means that the key has no such limit., type: list, elements: str}
    spend: {description: US dollars spent in this budget period. It trails by about 15 seconds., type: float}
    max_budget: {description: The budget in US dollars., type: float}
    budget_duration: {description: The budget's period., type: str}
    budget_reset_at: {description: When that period ends (ISO 8601)., type: str}
    rpm_limit: {description: Requests per minute., type: int}
    tpm_limit: {description: Tokens per minute., type: int}
    max_parallel_requests: {description: Requests at one time., type: int}
    duration: {description: The lifetime that was asked for; V(unknown) if something else set the expiry., type: str}
    created_at: {description: When the key was made (ISO 8601)., type: str}
    expires: {description: When it expires (ISO 8601)., type: str}
    expired: {description: Whether that time has passed., type: bool}
    metadata: {description: The key's metadata., type: dict}
"""

from datetime import datetime, timezone
from typing import Any

from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._systems.litellm.apply import read_keys
from ..module_utils._systems.litellm.models import read_guard
from ..module_utils._systems.litellm.module import LiteLLMModule


def work(module: LiteLLMModule) -> dict[str, Any]:
    alias, prefix = module.params["alias"], module.params["prefix"] or ""
    if alias == "":
        raise KeylessError("alias is empty. Name a key, or leave the option out to list them all.")
    client = module.connect()
    now = datetime.now(timezone.utc)
    keys = [key for key in read_keys(client) if alias in (None, key.alias) and (key.alias or "").startswith(prefix)]
    return {
        "changed": False,
        "guard": read_guard(client) is not None,
        "virtual_keys": [key.facts(now) for key in sorted(keys, key=lambda key: (key.alias or "", key.hash))],
    }


def main() -> None:
    module = LiteLLMModule({"alias": {"type": "str"}, "prefix": {"type": "str"}})
    execute(module, lambda _module: work(module))


if __name__ == "__main__":
    main()
