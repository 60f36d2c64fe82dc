---
requires_ansible: ">=2.19.0"
action_groups:
  litellm:
    - litellm_key
    - litellm_key_info
plugin_routing:
  modules:
    _jail_host:
      action_plugin: keyless.sandbox._host
