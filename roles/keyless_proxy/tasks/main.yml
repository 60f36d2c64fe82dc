---
- name: Check the proxy's variables
  ansible.builtin.fail:
    msg: "{{ _keyless_proxy_settings.problems | join('\n') }}"
  when: _keyless_proxy_settings.problems | length > 0

- name: Check that the host has the provider keys that are to be kept
  keyless.sandbox._proxy_kept_keys:
    models: "{{ _keyless_proxy_kept }}"
  vars:
    _keyless_proxy_kept: "{{ _keyless_proxy_settings.models | selectattr('keep_key') | rejectattr('api_key') }}"
  when: _keyless_proxy_settings.state == 'present' and _keyless_proxy_kept | length > 0

- name: Install and start the proxy
  ansible.builtin.import_tasks: present.yml
  when: _keyless_proxy_settings.state == 'present'

- name: Remove the proxy
  keyless.sandbox._proxy_remove:
    discard_database: "{{ _keyless_proxy_settings.discard_database }}"
  when: _keyless_proxy_settings.state == 'absent'
