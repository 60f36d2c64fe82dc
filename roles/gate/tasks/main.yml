---
- name: Find out which system this is
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", platform]
  when: "'system' not in ansible_facts"

- name: Read the proxy's certificate
  ansible.builtin.slurp:
    src: "{{ _gate_proxy_directory }}/tls.crt"
  delegate_to: "{{ _gate.proxy.key_host | default(inventory_hostname) }}"
  register: _gate_own_certificate
  when: _gate.proxy.managed | default(false) and _gate.proxy.upstream.tls
  # The proxy may not be there yet, or not any more.
  ignore_unreachable: "{{ gate_state == 'absent' }}"
  failed_when: _gate_own_certificate is failed and gate_state == 'present' and not ansible_check_mode

# Before the keys, so that a withdrawn host closes even while the proxy is down.
- name: Configure and run the gate, or remove it
  keyless.sandbox._host:
    part: gate
    state: "{{ gate_state }}"
    certificate: "{{ _gate_certificate }}"
  register: _gate_result
  when: _gate_complete_with | default(none) is none or _gate_complete_with != _gate_certificate

- name: Keep the proxy's keys in step with the gate
  ansible.builtin.import_tasks: keys.yml
  when: _gate.proxy | length > 0 and (gate_state == 'present' or _gate_result is changed)
