---
- name: Find out which system this is
  ansible.builtin.setup:
    gather_subset: ["!all", "!min", platform]
  when: "'system' not in ansible_facts"

- name: Set up the sandboxes, or remove their programs
  keyless.sandbox._host:
    part: sandboxes
    state: "{{ workstation_sandbox_state }}"
    discard: "{{ workstation_sandbox_discard_work }}"

- name: Configure the sandbox of a Claude Code that runs on its own, or take that back
  keyless.sandbox.claude_code_settings:
    scope: "{{ item.scope }}"
    user: "{{ item.user | default(omit) }}"
    state: "{{ item.state if workstation_sandbox_state == 'present' else 'absent' }}"
    hosts: "{{ item.hosts | default(omit) }}"
    deny_read: "{{ item.deny_read | default(omit) }}"
    allow_write: "{{ item.allow_write | default(omit) }}"
    deny_write: "{{ item.deny_write | default(omit) }}"
  loop: "{{ lookup('keyless.sandbox._declaration').claude_code }}"
  loop_control:
    label: "{{ item.user | default(item.scope) }}"
