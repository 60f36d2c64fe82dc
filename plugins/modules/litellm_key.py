#!/usr/bin/python
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: litellm_key
author: The keyless.sandbox maintainers (@keyless)
extends_documentation_fragment:
  - keyless.sandbox._attributes
  - keyless.sandbox._litellm
short_description: Create, update, block, rotate and delete LiteLLM virtual keys
description:
  - Manages one key, or a list of them, by alias. Every key is checked before any is changed.
  - An omitted option leaves that setting as it is, and V(null) clears it. A new key starts with no models, no limits
    and the default routes.
  - The module never returns a secret. To create a key, give O(key_file) or O(key).
  - If the alias holds another secret than the given one, the key is rotated. The old key is blocked at once, and
    after O(spend_delay) the new one takes over its spend. The next run finishes a rotation that was interrupted.
  - Several keys under one alias become one in the same way. The key with the given secret stays, or else the oldest.
options:
  alias:
    description:
      - The key's name. Case matters. Give this or O(aggregate).
      - A key of that name that something else made is taken over, and marked as this module's.
    type: str
  <<: &of_one_key
    state:
      description: A V(blocked) key is refused, but keeps its settings and spend.
      type: str
      choices: [present, blocked, absent]
      default: present
    key:
      description: The secret. It begins with V(sk-) and has 16 characters or more.
      type: str
    key_file:
      description:
        - A file that holds the secret, on the host that runs the module.
        - If it is missing or empty, a random secret is stored there with mode 0600. A lost file thus means a rotation.
        - Deleting the key removes the file, if it holds that key's secret.
      type: path
    rotate:
      description: Put a new random secret in the key file, and rotate to it. This is a change on every run.
      type: bool
      default: false
    models:
      description:
        - The models that the key may use. An empty list allows none, and V(all-proxy-models) allows all.
        - A model that the proxy does not serve is refused, unless the key is to be blocked.
        - The module warns of a model that is retired, or will be within 90 days, by LiteLLM's table.
      type: list
      elements: str
    model_aliases:
      description:
        - Further names for this key alone, each mapped to one of its models. They allow no other model.
      type: dict
    allowed_routes:
      description:
        - The routes that the key may call. Each covers its sub-paths. An empty list is refused.
        - The default is V(/v1/chat/completions), V(/v1/messages), V(/v1/responses), V(/v1/models) and
          V(/v1beta/models/*). A key that has no list gets it too, or it would reach the pass-through routes.
      type: list
      elements: str
    max_budget:
      description:
        - How many US dollars the key may spend. The last call can overshoot. Without this collection's hooks in
          LiteLLM, several can.
        - V(0) allows no call, except to models that the proxy prices at zero, which no budget limits.
        - A budget is refused if the key may use a paid model whose price the proxy does not know.
      type: float
    budget_duration:
      description:
        - How often the spend returns to zero, such as V(1d). One whole number and one of V(s), V(m), V(h), V(d) and
          V(w), or V(1mo). Periods follow the proxy's calendar, so V(1d) ends at midnight.
      type: str
    duration:
      description:
        - How long the key lives. One whole number and one of V(s), V(m), V(h), V(d), V(w) and V(mo).
        - It counts from creation, rotation or the last change of this option. A rerun does not renew it.
      type: str
    rpm_limit:
      description: Requests per minute. V(0) allows nothing.
      type: int
    tpm_limit:
      description: Tokens per minute. V(0) allows nothing.
      type: int
    max_parallel_requests:
      description: Requests at one time. V(0) allows nothing.
      type: int
    metadata:
      description: Replaces the key's metadata, apart from the module's mark, C(keyless_managed). Diffs show it.
      type: dict
  aggregate:
    description: Several keys, in place of O(alias) and the other options of one key. The list may be empty.
    type: list
    elements: dict
    suboptions:
      alias:
        description: The key's name.
        type: str
        required: true
      <<: *of_one_key
  purge:
    description: Delete each key that bears this module's mark, begins with O(purge_prefix) and is not in O(aggregate).
    type: bool
    default: false
  purge_prefix:
    description: The start of the aliases that O(purge) covers. It must not be empty.
    type: str
  spend_delay:
    description:
      - How many seconds to wait, once a run, between blocking the keys to be replaced and reading their spend.
      - LiteLLM records spend up to 5 seconds later than its C(proxy_batch_write_at), which is 10 by default.
        A call that is still running when the wait ends is not charged to the new key.
    type: float
    default: 20
  inherit_spend:
    description:
      - Start a new key with the spend of the last deleted key that had its alias and this module's mark, unless that
        key's budget period has ended.
    type: bool
    default: false
  warn_unguarded:
    description: Warn if the proxy lacks this collection's request hooks, or has old ones.
    type: bool
    default: false
notes:
  - LiteLLM lets no client set the end of a budget period. Rotation keeps it for periods of the calendar, such as V(1h),
    V(1d), V(1w) and V(1mo). A period such as V(10d) starts anew, with the spend so far.
  - A second LiteLLM process on the same database can honour a blocked or deleted key for up to a minute.
seealso:
  - module: keyless.sandbox.litellm_key_info
"""

EXAMPLES = r"""
- name: Give a build job five dollars a day
  keyless.sandbox.litellm_key:
    url: http://127.0.0.1:4000
    master_key_file: /etc/keyless/proxy/master.key
    alias: build
    key_file: /etc/build/model.key
    models: [claude-sonnet]
    max_budget: 5
    budget_duration: 1d

- name: Block it, and leave its settings as they are
  keyless.sandbox.litellm_key:
    url: http://127.0.0.1:4000
    master_key_file: /etc/keyless/proxy/master.key
    alias: build
    state: blocked

- name: Keep exactly these keys under team/
  keyless.sandbox.litellm_key:
    url: https://proxy.example.org:4000
    master_key: "{{ vault_master_key }}"
    purge: true
    purge_prefix: team/
    aggregate:
      - alias: team/docs
        key: "{{ vault_docs_key }}"
        models: [ollama-mistral]
        rpm_limit: 60
        max_budget: null
"""

RETURN = r"""
guard:
  description: Whether the proxy runs this collection's request hook.
  type: bool
  returned: success
own_names:
  description: The provider's name for each model that a present key lists, where it differs from the proxy's.
  type: dict
  returned: success
  sample: {claude-sonnet: claude-sonnet-4-6}
actions:
  description:
    - What happened to each alias that was listed or purged. One of V(created), V(updated), V(rotated), V(healed),
      V(deleted) and V(unchanged).
  type: dict
  returned: success
  sample: {team/docs: created, team/old: deleted}
"""

from typing import Any

from ..module_utils._base.errors import KeylessError
from ..module_utils._base.module import execute
from ..module_utils._systems.litellm import planner
from ..module_utils._systems.litellm.apply import apply, confirm, read_keys
from ..module_utils._systems.litellm.models import Models, read_guard, read_models
from ..module_utils._systems.litellm.module import LiteLLMModule
from ..module_utils._systems.litellm.wanted import KEY_OPTIONS, parse, refuse


def work(module: LiteLLMModule) -> dict[str, Any]:
    options = module.params
    if not 0 <= options["spend_delay"] <= 3600:
        raise KeylessError("spend_delay must be from 0 to 3600 seconds.")
    client = module.connect()
    wanted = parse(options, module.given, client.master_key)
    module.no_log_values.update(want.secret for want in wanted if want.secret and want.state != "absent")
    purge_prefix = options["purge_prefix"] if options["purge"] else None

    keys = read_keys(client)
    guard = read_guard(client)
    if guard is None and options["warn_unguarded"]:
        module.warn(
            "This LiteLLM lacks the keyless request hook, so a key's holder can have the provider fetch any URL, "
            "whatever its egress list says. docs/guides/existing-litellm.md tells how to add the hook."
        )
    if guard and not guard.follows_aliases and any(want.settings.get("model_aliases") for want in wanted):
        module.warn(
            "This LiteLLM's keyless request hook is too old to follow a key's aliases, so a key can get round it. "
            "Run all of site.yml or, for a LiteLLM of your own, copy keyless_guard.py again."
        )
    elif guard and guard.files_to_copy and options["warn_unguarded"]:
        module.warn(
            f"This LiteLLM lacks the current {', '.join(guard.files_to_copy)}, so a key may pass its budget or other "
            "limits. Run all of site.yml or, for a LiteLLM of your own, see docs/guides/existing-litellm.md."
        )
    unpriced = guard.unpriced if guard else None
    models = read_models(client, unpriced) if any(want.state == "present" for want in wanted) else Models(())
    plans = planner.plan(wanted, keys, purge_prefix)
    refuse(planner.problems(plans, keys, models))
    in_use = [name for plan in plans if plan.wanted.state == "present" for name in plan.after["models"]]
    for warning in models.warnings(in_use):
        module.warn(warning)

    changes = [plan for plan in plans if plan.action != "unchanged"]
    if changes and not module.check_mode:
        apply(client, changes, options["spend_delay"], options["inherit_spend"])
        confirm(planner.plan(wanted, read_keys(client), purge_prefix))
    return {
        "changed": bool(changes),
        "guard": guard is not None,
        "own_names": {name: own for name, own in models.own_names.items() if name in in_use},
        "actions": {plan.wanted.alias: plan.action for plan in plans},
        "diff": [plan.diff() for plan in changes],
    }


def main() -> None:
    entry = {**KEY_OPTIONS, "alias": {"type": "str", "required": True}}
    spec = {
        **KEY_OPTIONS,
        "aggregate": {"type": "list", "elements": "dict", "options": entry},
        "purge": {"type": "bool", "default": False},
        "purge_prefix": {"type": "str"},
        "spend_delay": {"type": "float", "default": 20},
        "inherit_spend": {"type": "bool", "default": False},
        "warn_unguarded": {"type": "bool", "default": False},
    }
    module = LiteLLMModule(spec)
    execute(module, lambda _module: work(module))


if __name__ == "__main__":
    main()
