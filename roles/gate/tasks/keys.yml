---
- name: Read the sandboxes' keys
  keyless.sandbox._host:
    part: gate
    state: queried
    predicted: "{{ _gate_result.renewed if ansible_check_mode else [] }}"
  when: gate_state == 'present'
  register: _gate_keys
  no_log: true

- name: Create, update and revoke keys at the proxy
  keyless.sandbox.litellm_key:
    url: "{{ _gate.proxy.key_url }}"
    master_key: "{{ omit if _gate.proxy.managed else gate_proxy_master_key }}"
    master_key_file: "{{ _gate_proxy_directory ~ '/master.key' if _gate.proxy.managed else omit }}"
    ca_certificate: "{{ _gate_certificate | default(omit, true) }}"
    aggregate: "{{ _gate_keys.aggregate if gate_state == 'present' else [] }}"
    purge: true
    purge_prefix: "{{ _gate.alias_prefix }}"
    inherit_spend: true
    warn_unguarded: true
    # The role's proxy records spend within 6 seconds.
    spend_delay: "{{ 10 if _gate.proxy.managed else omit }}"
  delegate_to: "{{ _gate.proxy.key_host | default(inventory_hostname) }}"
  become: "{{ omit if _gate.proxy.managed | default(false) else false }}"
  register: _gate_registered
  # A dry run leaves the proxy as it was, perhaps not installed. A removal has destroyed the secrets already.
  ignore_unreachable: "{{ gate_state == 'absent' }}"
  failed_when:
    - _gate_registered is failed
    - gate_state == 'present' and not (ansible_check_mode and _gate.proxy.managed)

- name: Say which models of an existing LiteLLM the agents know only by an alias
  ansible.builtin.debug:
    msg: >-
      An agent chooses its tools and context window by a model's name, and this LiteLLM serves some under other names.
      Add them to gate_proxy_models: {{ _gate_undeclared | items2dict | to_json }}
  vars:
    _gate_undeclared: "{{ _gate_registered.own_names | dict2items | rejectattr('key', 'in', _gate.proxy.own_names) }}"
  when: "'own_names' in _gate_registered and not _gate.proxy.managed and _gate_undeclared | length > 0"

- name: Say that the proxy's keys were left as they are
  ansible.builtin.debug:
    msg: >-
      {{ 'Changes to keys cannot be predicted until the proxy is up to date.' if gate_state == 'present'
         else 'The keys are still listed at the proxy, although their secrets are destroyed.' }}
      {{ _gate_registered.msg }}
  changed_when: gate_state == 'present'
  when: _gate_registered is not skipped and 'actions' not in _gate_registered
